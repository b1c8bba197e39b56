name: slipway
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: admin
maintainer: Slipway maintainers
license: Apache-2.0
description: |
  Package Kubernetes and applications as images, and run them on SSH hosts
  Slipway builds cluster images and installs them on a list of hosts, with no
  internet. It runs sealos's images, Kubefiles and Clusterfiles unchanged.
contents:
  - {src: bin/package/bin/slipway, dst: /usr/bin/slipway}
  - {src: bin/package/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: bin/package/share/doc/slipway, dst: /usr/share/doc/slipway, type: tree}
  - {src: bin/package/share/bash-completion/completions/slipway, dst: /usr/share/bash-completion/completions/}
  - {src: bin/package/share/fish/vendor_completions.d/slipway.fish, dst: /usr/share/fish/vendor_completions.d/}
  - {src: bin/package/share/zsh/site-functions/_slipway, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: bin/package/share/zsh/site-functions/_slipway, dst: /usr/share/zsh/site-functions/, packager: rpm}
overrides:
  deb:
    recommends: [ca-certificates]
    # The lab needs the first four; building without root, the last.
    suggests: [runc, mmdebstrap, debian-archive-keyring, openssh-client, uidmap]
