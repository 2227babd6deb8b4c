apiVersion: kubectl-olm/v1
kind: OperatorPlanList
items:
- apiVersion: kubectl-olm/v1
  kind: OperatorPlan
  name: etcd
  namespace: etcd
  from: "1.0.0"
  to: "1.3.0"
  channel: stable
  catalog: etcd/etcd
  hops:
  - from: "1.0.0"
    to: "1.1.0"
    reversible: true
    channel: stable
    csv: etcd.v1.1.0
    with: []
    turn: 1
  - from: "1.1.0"
    to: "1.2.0"
    reversible: true
    channel: stable
    csv: etcd.v1.2.0
    with: []
    turn: 2
  - from: "1.2.0"
    to: "1.3.0"
    reversible: true
    channel: stable
    csv: etcd.v1.3.0
    with: []
    turn: 3
  findings:
  - code: new-images
    severity: info
    message: 'etcd.v1.1.0: needs 1 new image'
    evidence:
    - example/etcd:1.1.0
  - code: new-images
    severity: info
    message: 'etcd.v1.2.0: needs 1 new image'
    evidence:
    - example/etcd:1.2.0
  - code: new-images
    severity: info
    message: 'etcd.v1.3.0: needs 1 new image'
    evidence:
    - example/etcd:1.3.0
  subscription:
    name: etcd
    channel: stable
    source: etcd
    sourceNamespace: etcd
    installPlanApproval: Manual
    startingCSV: null
    installedCSV: etcd.v1.0.0
    configGeneration: null
- apiVersion: kubectl-olm/v1
  kind: OperatorPlan
  name: vault
  namespace: vault
  from: "1.0.0"
  to: "1.0.1"
  channel: stable
  catalog: vault/vault
  hops:
  - from: "1.0.0"
    to: "1.0.1"
    reversible: true
    channel: stable
    csv: vault.v1.0.1
    with: []
    turn: 1
  findings:
  - code: new-images
    severity: info
    message: 'vault.v1.0.1: needs 1 new image'
    evidence:
    - example/vault:1.0.1
  subscription:
    name: vault
    channel: stable
    source: vault
    sourceNamespace: vault
    installPlanApproval: Manual
    startingCSV: null
    installedCSV: vault.v1.0.0
    configGeneration: null
findings:
- code: new-images
  severity: info
  message: 'etcd.v1.1.0: needs 1 new image'
  evidence:
  - example/etcd:1.1.0
- code: new-images
  severity: info
  message: 'etcd.v1.2.0: needs 1 new image'
  evidence:
  - example/etcd:1.2.0
- code: new-images
  severity: info
  message: 'etcd.v1.3.0: needs 1 new image'
  evidence:
  - example/etcd:1.3.0
- code: new-images
  severity: info
  message: 'vault.v1.0.1: needs 1 new image'
  evidence:
  - example/vault:1.0.1
options:
  allow: []
  skip: []
  onConflict: null
  reset: false
  imageMirrors: {}
all: true
cluster:
  id: "5d0c4a3e-7b1f-4c58-9d52-0e6a8f1b2c34"
  server: https://127.0.0.1:6443
  context: null
