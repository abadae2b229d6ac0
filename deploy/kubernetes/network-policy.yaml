# These hold only if the cluster's network plugin enforces NetworkPolicy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default-deny
  namespace: sandtape
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default-deny
  namespace: sandtape-jobs
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# A worker makes one connection, to the broker. Its job's traffic goes through that.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
  namespace: sandtape-jobs
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sandtape, app.kubernetes.io/component: worker}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 7412}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: sandtape}
          podSelector:
            matchLabels: {app.kubernetes.io/name: sandtape, app.kubernetes.io/component: broker}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: broker
  namespace: sandtape
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sandtape, app.kubernetes.io/component: broker}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7411}]
      from:
        - namespaceSelector:
            matchLabels: {sandtape/client: "true"}
    - ports: [{port: 7412}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: sandtape-jobs}
  egress:
    # The API server, which no selector can name, and HTTPS hosts that a runtime's policy allows.
    # Add any other port that a policy allows.
    - ports: [{port: 443}, {port: 6443}]
    - ports: [{port: 53, protocol: UDP}, {port: 53}]
