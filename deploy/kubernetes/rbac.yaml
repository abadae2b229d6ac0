apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandtape
  namespace: sandtape
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandtape
  namespace: sandtape-jobs
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, watch, delete]
  # Why a worker has not started, or has ended.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Why a Job has no pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandtape
  namespace: sandtape-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandtape
subjects:
  - kind: ServiceAccount
    name: sandtape
    namespace: sandtape
