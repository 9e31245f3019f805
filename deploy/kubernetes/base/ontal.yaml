apiVersion: v1
kind: Service
metadata:
  name: ontal
spec:
  selector: {app.kubernetes.io/name: ontal}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: http, port: 8751, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ontal
spec:
  serviceName: ontal
  replicas: 1  # more need a shared `registry` and `clip_storage`
  podManagementPolicy: Parallel  # or a pod that is not ready would block its own replacement
  selector:
    matchLabels: {app.kubernetes.io/name: ontal}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ontal}
    spec:
      enableServiceLinks: false  # or the service above would set ONTAL_PORT to tcp://...
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ontal
          image: ontal
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8751}
          envFrom:
            # For ONTAL_CAMERA, ONTAL_MQTT and any other setting that holds a password.
            - secretRef: {name: ontal-settings, optional: true}
          env:
            - name: ONTAL_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: ontal, key: ONTAL_ADMIN_TOKEN}
            - name: ONTAL_PUSH_TOKEN
              valueFrom:
                secretKeyRef: {name: ontal, key: ONTAL_PUSH_TOKEN}
            - name: ONTAL_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: ontal, key: ONTAL_READ_TOKEN}
            # It is no setting, but its prefix keeps it from the decoders' processes.
            - name: ONTAL_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: ontal, key: REDIS_PASSWORD}
            - {name: ONTAL_STORE, value: "redis://:$(ONTAL_REDIS_PASSWORD)@ontal-redis:6379"}
            - {name: ONTAL_CONFIG, value: /etc/ontal/ontal.toml}
            # torch would start a thread for each of the node's cores.
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          # /livez answers once Python has loaded, however long the model then takes to download.
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/ontal}
            - {name: settings, mountPath: /etc/ontal, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: ontal}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
