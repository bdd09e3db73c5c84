# Runs examples/agent.py once for each task, spread over the cluster. Each pod's log ends in its patch.
apiVersion: v1
kind: ConfigMap
metadata:
  name: agent-tasks
data: # one for each index of the Job
  "0": Run the tests, and fix any that fail.
  "1": Add type annotations to the largest module.
  "2": Find the function that is least tested, and write tests for it.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: agent
spec:
  completionMode: Indexed
  completions: 3 # the number of tasks
  parallelism: 3
  backoffLimitPerIndex: 1 # a task that keeps failing does not stop the others
  template:
    metadata:
      labels:
        app: agent
    spec:
      restartPolicy: Never
      activeDeadlineSeconds: 3600
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: agent
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: registry.example.com/sentry-agent
          command: [sh, -ec]
          args:
            - |
              git clone --quiet --depth 1 -- "$REPOSITORY" project
              cd project
              task=`cat "$TASKS/$JOB_COMPLETION_INDEX"`
              exec agent.py "$task"
          workingDir: /work
          env:
            - { name: REPOSITORY, value: "https://git.example.com/project.git" }
            - { name: MODEL_URL, value: "https://api.example.com/v1" }
            - { name: MODEL, value: "the-model" }
            - { name: MODEL_KEY, valueFrom: { secretKeyRef: { name: model, key: key } } }
            - { name: TASKS, value: /tasks }
            - { name: HOME, value: /work }
          resources: # above the box's own limit of 1G, so that the box acts first and the loop survives
            requests: { cpu: "1", memory: 1536Mi }
            limits: { memory: 1536Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: tasks, mountPath: /tasks, readOnly: true }
            - { name: work, mountPath: /work }
            - { name: tmp, mountPath: /tmp }
            - { name: spill, mountPath: /var/tmp }
      volumes:
        - { name: tasks, configMap: { name: agent-tasks } }
        - { name: work, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: spill, emptyDir: {} }
