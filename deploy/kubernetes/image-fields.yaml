# Where else kustomize is to put the image's name.
images:
  - kind: StatefulSet
    path: spec/template/metadata/annotations/sandtape\/image
  - kind: ConfigMap
    path: data/image
