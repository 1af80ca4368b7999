# kubectl apply -k deploy/kubernetes, after you have set the image and the domain below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth

resources:
  - namespace.yaml
  - statefulset.yaml
  - services.yaml
  - networkpolicy.yaml

images:
  - name: berth
    # Where you pushed the image that deploy/Dockerfile builds.
    newName: berth
    newTag: 0.1.0

configMapGenerator:
  # Any setting can go here as its variable. A change restarts the pod.
  - name: berth
    literals:
      - BERTH_ROUTING_DOMAIN=example.com
      # The CIDR ranges of the ingress controller's pods.
      - BERTH_ROUTING_TRUSTED_PROXIES=
