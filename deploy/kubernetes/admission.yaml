# Whoever may create any privileged pod is root on the nodes. This leaves the broker only pods that
# run its own image as an ordinary user, with nothing of the node's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sandtape-workers
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}
  variables:
    - {name: pod, expression: object.spec.template.spec}
  validations:
    - message: a worker has one container, which runs the broker's image
      expression: >-
        !has(variables.pod.initContainers) && size(variables.pod.containers) == 1 &&
        variables.pod.containers[0].image == params.data.image
    - message: a worker runs as user and group 7411, with no other group
      expression: >-
        variables.pod.containers.all(c, c.?securityContext.?runAsUser.orValue(0) == 7411 &&
                                        c.?securityContext.?runAsGroup.orValue(0) == 7411) &&
        !variables.pod.?securityContext.?supplementalGroups.hasValue() &&
        !variables.pod.?securityContext.?fsGroup.hasValue()
    - message: a worker shares no namespace or port with its node
      expression: >-
        !variables.pod.?hostNetwork.orValue(false) && !variables.pod.?hostPID.orValue(false) &&
        !variables.pod.?hostIPC.orValue(false) && variables.pod.containers.all(c, !has(c.ports))
    - message: a worker has no volume but emptyDir, and no service-account token
      expression: >-
        variables.pod.?volumes.orValue([]).all(v, has(v.emptyDir)) &&
        !variables.pod.?automountServiceAccountToken.orValue(true)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sandtape-workers
spec:
  policyName: sandtape-workers
  validationActions: [Deny]
  paramRef: {name: sandtape-workers, namespace: sandtape, parameterNotFoundAction: Deny}
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: sandtape-jobs
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sandtape-workers
  namespace: sandtape
data:
  image: sandtape
