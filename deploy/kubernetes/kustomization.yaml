# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# Set this to where you pushed the image.
images:
  - name: sandtape
    newName: localhost/sandtape
    newTag: 0.1.0

resources:
  - namespaces.yaml
  - rbac.yaml
  - admission.yaml
  - network-policy.yaml
  - broker.yaml

configMapGenerator:
  - name: sandtape
    namespace: sandtape
    files: [broker.ini]

# Workers run the broker's own image, and no other is admitted.
configurations:
  - image-fields.yaml
