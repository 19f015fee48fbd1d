# Edit this file and job.toml. Then apply this folder for a fixed number of workers, or ../operator to autoscale.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base

components:
  - ../s3 # or ../volume, with paths under /data

images:
  - name: tbdask
    newName: registry.example.org/tbdask
    newTag: "1"

replicas:
  - name: tbdask-worker
    count: 4

configMapGenerator:
  - name: tbdask-job
    literals:
      - SCANS=s3://my-bucket/scans
      - OUT=s3://my-bucket/results
    files:
      - job.toml
    options:
      disableNameSuffixHash: true # kustomize would not find the name inside a DaskJob
