apiVersion: v1
kind: Namespace
metadata:
  name: sandtape
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# No standard level but this one admits a worker. admission.yaml narrows it again.
apiVersion: v1
kind: Namespace
metadata:
  name: sandtape-jobs
  labels:
    pod-security.kubernetes.io/enforce: privileged
