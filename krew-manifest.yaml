# Written by `make krew`. Each build has its own checksum.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: olm
spec:
  version: v0.1.0
  shortDescription: Upgrade and diagnose Operator Lifecycle Manager
  description: Upgrades, installs, removes and diagnoses OLM, with checkpoints and rollback.
  caveats: "For completion, put its helper on your PATH:\n  ln -sf ~/.krew/store/olm/*/kubectl_complete-olm ~/.krew/bin/\n"
  platforms:
  - selector:
      matchLabels:
        os: linux
        arch: amd64
    uri: dist/kubectl-olm-linux-amd64.tar.gz
    sha256: 70394a3fdf81283b8e0e54a403f07ea9e6ba5ea03963e07a938d5eed50720b57
    bin: kubectl-olm
