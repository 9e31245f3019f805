# Add to compose.yaml for an NVIDIA GPU. The host needs NVIDIA's container toolkit.
services:
  ontal:
    image: ontal:cuda
    build:
      args: {COMPUTE: cuda}
    environment:
      ONTAL_DEVICE: cuda  # fail, rather than fall back to the CPU
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu, compute, utility, video]}
