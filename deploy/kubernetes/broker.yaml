apiVersion: v1
kind: Service
metadata:
  name: sandtape
  namespace: sandtape
spec:
  selector: {app.kubernetes.io/name: sandtape, app.kubernetes.io/component: broker}
  # There is one broker, and its workers need it from the moment that it listens.
  publishNotReadyAddresses: true
  ports:
    - {name: api, port: 7411}
    - {name: workers, port: 7412}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sandtape
  namespace: sandtape
spec:
  # One broker serves a store.
  replicas: 1
  serviceName: sandtape
  selector:
    matchLabels: {app.kubernetes.io/name: sandtape, app.kubernetes.io/component: broker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandtape, app.kubernetes.io/component: broker}
      annotations:
        sandtape/image: sandtape
    spec:
      serviceAccountName: sandtape
      # Longer than shutdown-grace in broker.ini.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 7411
        runAsGroup: 7411
        fsGroup: 7411
        # Otherwise each start would open the signing key to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: broker
          image: sandtape
          args:
            - serve
            - --config=/etc/sandtape/config/broker.ini
            - --worker-image=$(IMAGE)
            # The Service's own address, so that workers need no DNS.
            - --worker-address=$(SANDTAPE_SERVICE_HOST):7412
          env:
            - name: IMAGE
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['sandtape/image']"}
          envFrom:
            # The values of the secrets that policies name.
            - secretRef: {name: sandtape-secrets, optional: true}
          ports:
            - {name: api, containerPort: 7411}
            - {name: workers, containerPort: 7412}
          readinessProbe:
            httpGet: {path: /health, port: api, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: store, mountPath: /var/lib/sandtape}
            - {name: config, mountPath: /etc/sandtape/config}
            - {name: tls, mountPath: /etc/sandtape/tls}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: sandtape}
        - name: tls
          secret: {secretName: sandtape-tls, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        # A block device: the store is SQLite with a write-ahead log, which NFS cannot hold.
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
