# Two receivers and two forwarders on a PostgreSQL of yours. Set the image and HOOKSHELF_PUBLIC_URL, then:
#   kubectl create secret generic hookshelf --from-literal HOOKSHELF_DATABASE_URL=postgres://… \
#     --from-literal HOOKSHELF_ADMIN_TOKEN=$(openssl rand -hex 24)
#   kubectl apply -f hookshelf.yaml
# Point your Ingress at the Service hookshelf-ingest. This file is checked on a real API server, with the restricted
# pod security standard. Its pods have not been run on a cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hookshelf
data:
  HOOKSHELF_PUBLIC_URL: https://hooks.example.com
  HOOKSHELF_INGEST_PORT: "3001"
  # Longer than it takes to remove a pod from every Service and Ingress.
  HOOKSHELF_DRAIN_MS: "10000"
  HOOKSHELF_RETENTION_SECONDS: "2592000"
  HOOKSHELF_LOG_FORMAT: json
---
# Each receiver keeps its volume, and so its spool. Before you lower `replicas`, see that nothing is spooled.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hookshelf-receiver
spec:
  replicas: 2
  serviceName: hookshelf
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: { name: spool }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
  selector:
    matchLabels: { app: hookshelf, role: receiver }
  template:
    metadata:
      labels: { app: hookshelf, role: receiver }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The draining, and then up to 15 seconds for requests in flight.
      terminationGracePeriodSeconds: 30
      securityContext: { fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: hookshelf, role: receiver }
      containers:
        - name: receiver
          image: hookshelf:local
          args: [receiver]
          env:
            - { name: HOOKSHELF_SPOOL_PATH, value: /data/spool }
          volumeMounts:
            - { name: spool, mountPath: /data }
          envFrom:
            - configMapRef: { name: hookshelf }
            - secretRef: { name: hookshelf }
          ports:
            - { name: admin, containerPort: 3000 }
            - { name: ingest, containerPort: 3001 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 2
          # It does not depend on the database, so an outage of that restarts nothing.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 768Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hookshelf-forwarder
spec:
  replicas: 2
  selector:
    matchLabels: { app: hookshelf, role: forwarder }
  template:
    metadata:
      labels: { app: hookshelf, role: forwarder }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Longer than an attempt: raise it along with HOOKSHELF_FORWARD_TIMEOUT_MS.
      terminationGracePeriodSeconds: 30
      containers:
        # It opens no port, so it has no probe. The receivers' metric hookshelf_forwarders counts those that are alive.
        - name: forwarder
          image: hookshelf:local
          args: [forwarder]
          envFrom:
            - configMapRef: { name: hookshelf }
            - secretRef: { name: hookshelf }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata:
  name: hookshelf-ingest
spec:
  selector: { app: hookshelf, role: receiver }
  ports:
    - { name: http, port: 80, targetPort: ingest }
---
apiVersion: v1
kind: Service
metadata:
  name: hookshelf
spec:
  selector: { app: hookshelf, role: receiver }
  ports:
    - { name: http, port: 80, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hookshelf-receiver
spec:
  minAvailable: 1
  selector:
    matchLabels: { app: hookshelf, role: receiver }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hookshelf-forwarder
spec:
  minAvailable: 1
  selector:
    matchLabels: { app: hookshelf, role: forwarder }
