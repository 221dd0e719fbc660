# Read-only replicas that serve the model of workers.yaml's group. Set the image and brokers, and then:
#
#   kubectl apply -f deploy/kubernetes/replicas.yaml
#
# To serve learner.yaml's model, make its volume ReadWriteMany, mount the claim state-stream-linreg-0 here,
# read-only, and give --state in place of --kafka and --group.
apiVersion: v1
kind: Service
metadata:
  name: stream-linreg-replicas
spec:
  selector: {app: stream-linreg-replicas}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-linreg-replicas
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: stream-linreg-replicas}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-linreg-replicas
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: stream-linreg-replicas}
  template:
    metadata:
      labels: {app: stream-linreg-replicas}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: stream-linreg-replicas}
      containers:
        - name: replica
          image: stream-linreg:0.1.0
          args:
            - serve
            - --kafka=kafka:9092
            - --group=stream-linreg-workers
            - --http=0.0.0.0:8080
            - --http-token-file=/run/secrets/stream-linreg/http-token
            - --log-json
          ports:
            - {name: http, containerPort: 8080}
          # /readyz passes once there is a model, and goes on passing while Kafka or the workers are down.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /run/secrets/stream-linreg, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: token
          secret: {secretName: stream-linreg, defaultMode: 288}  # 0440
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
