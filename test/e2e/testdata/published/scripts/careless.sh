#!/bin/bash
# Hooks with the habits of published ones: none can be repeated, and the clean ones remove
# whatever they find. Each fails if the runtime has not done its part, or keeps the wrong order.
set -eu
hook=$1
units=/etc/systemd/system
registry=${registryDomain:?}:${registryPort:?}

check() {
  [[ ! -e /usr/bin/containerd ]]
}

init-registry() {
  if [[ ${generation:?} == old ]]; then systemctl is-active containerd; fi
  mkdir "$2"
  cp ../etc/registry_htpasswd "$2/"
  cp ../master/bin/registry /usr/bin/
  cat >"$2/config.yml" <<END
version: 0.1
storage: {filesystem: {rootdirectory: $1}}
http: {addr: ":$registryPort"}
auth: {htpasswd: {realm: test, path: $2/registry_htpasswd}}
END
  printf '[Service]\nExecStart=/usr/bin/registry serve %s\n[Install]\nWantedBy=multi-user.target\n' "$2/config.yml" >$units/registry.service
  systemctl enable --now registry
}

init() {
  mkdir /etc/containerd
  echo 'net.ipv4.ip_forward = 1 # careless' >>/etc/sysctl.conf
  sysctl -w net.ipv4.ip_forward=1
  cp ../bin/* /usr/bin/
  # The test holds the hook here, or makes it fail.
  while [[ -e /run/hold ]]; do touch /run/held && sleep 0.1; done
  [[ ! -e /run/trip ]]
  mkdir -p /etc/containerd/certs.d/_default /opt/cni/bin /usr/lib/slipway/lib $units/kubelet.service.d
  cp ../master/bin/kubectl /usr/bin/
  cp ../lib/* /usr/lib/slipway/lib/
  cp ../cni/* /opt/cni/bin/
  sed 's/restrict_oom_score_adj = false/restrict_oom_score_adj = true/' ../etc/config.toml >/etc/containerd/config.toml
  sed '/^ca = /d; s/https:/http:/' ../etc/hosts.toml >/etc/containerd/certs.d/_default/hosts.toml
  cp ../etc/crictl.yaml /etc/
  cp ../etc/{containerd,kubelet}.service $units/
  cp ../etc/10-kubeadm.conf $units/kubelet.service.d/
  systemctl enable kubelet
  systemctl enable --now containerd
  if [[ $generation == old ]]; then
    grep busybox /var/lib/image-cri-shim/List
  else
    timeout 20 bash -c "until crictl pull $registry/${sandboxImage:?}; do sleep 0.2; done"
  fi
}

auth() {
  touch /run/authorised
}

clean-registry() {
  systemctl disable --now registry || true
  rm -rf "$1" "$2" /usr/bin/registry $units/registry.service
}

clean() {
  systemctl disable --now kubelet containerd || true
  sed -i '/ # careless$/d' /etc/sysctl.conf
  for program in ../bin/* kubectl; do rm -f "/usr/bin/${program##*/}"; done
  rm -rf "$1" /etc/containerd /etc/crictl.yaml /usr/lib/slipway /var/lib/kubelet $units/{containerd,kubelet}.service $units/kubelet.service.d
}

"$hook" "${@:2}"
