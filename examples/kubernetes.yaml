# One job on four pods, with no sshd and no operator. Each pod runs the same command.
#
# This has not run on Kubernetes. Its command was tried only on hosts made of Linux namespaces.
#
#     kubectl create secret generic train --from-literal=key="$(openssl rand -hex 32)"
#     kubectl apply -f kubernetes.yaml
#
# The image needs tutti, PyTorch and train.py. The volume claim "checkpoints" must be ReadWriteMany.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None # gives each pod a name: train-0.train and so on
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 3 # a pod that is lost comes back under its name, and joins again
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      terminationGracePeriodSeconds: 90 # more than --grace
      containers:
        - name: train
          image: registry.example.com/train:latest
          command: [tutti, run, --join, "train-0.train:29400", --nnodes, "4", --node-rank, "$(INDEX)",
                    --ppn, "2", --restarts, "3", --grace, "60", --torch-env,
                    python, train.py, "1000", /checkpoints/train.pt]
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TUTTI_KEY
              valueFrom:
                secretKeyRef: {name: train, key: key}
          resources:
            limits:
              nvidia.com/gpu: 2 # as many as --ppn
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
        - name: shm # data loaders need more than a container's 64 MB
          emptyDir: {medium: Memory}
