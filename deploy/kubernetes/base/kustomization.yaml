# One server and its Redis. It needs the secret `ontal`: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [ontal.yaml, redis.yaml]
images:
  - name: ontal
    newName: registry.example/ontal  # where you pushed the image
    newTag: 0.1.0
configMapGenerator:
  - name: ontal
    files: [ontal.toml]
