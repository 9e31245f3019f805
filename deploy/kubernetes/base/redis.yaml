apiVersion: v1
kind: Service
metadata:
  name: ontal-redis
spec:
  selector: {app.kubernetes.io/name: ontal-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# Whoever can write to Redis can add a camera, and read the cameras' passwords.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ontal-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ontal-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: ontal}
      ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ontal-redis
spec:
  serviceName: ontal-redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ontal-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ontal-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.2-alpine
          args:
            - redis-server
            - --appendonly
            - "yes"
            - --appendfsync
            - always
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(REDISCLI_AUTH)
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: ontal, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli ping | grep PONG"]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            # An event takes about 0.6 kB, and by default a million actions and as many gaps are kept.
            requests: {cpu: 250m, memory: 1536Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
