# Three nodes, on NATS servers that you run. The secret `berth` must have BERTH_ADMIN_TOKEN, BERTH_SECRETS_KEY, and
# what NATS asks for, such as BERTH_NATS_USER and BERTH_NATS_PASSWORD.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth

resources:
  - ../../kubernetes
  - disruption.yaml

replicas:
  - {name: berth, count: 3}

configMapGenerator:
  - name: berth
    behavior: merge
    literals:
      - BERTH_NATS_URL=nats://nats.nats.svc:4222
