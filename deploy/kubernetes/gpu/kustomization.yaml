# The same with the CUDA image and one GPU. The cluster needs NVIDIA's device plugin.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - name: registry.example/ontal  # as in ../base
    newTag: 0.1.0-cuda
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: ontal
      spec:
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ontal
                env:
                  - {name: ONTAL_DEVICE, value: cuda}  # fail, rather than fall back to the CPU
                resources:
                  limits: {nvidia.com/gpu: 1}
