# What checks the chart, the Compose file and the workflow.
channels: [conda-forge, nodefaults]
dependencies:
  - actionlint==1.7.12
  - docker-compose==5.5.1
  - etcd==3.4.16
  - kubernetes-client==1.34.3
  - kubernetes-helm==4.2.0
  - kubernetes-server==1.34.3
