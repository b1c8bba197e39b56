# The layers that container images share, so that a host pulls and unpacks each once. The pins are Debian 12's.
format: 1
pins:
  busybox: 1.35.0
  conntrack: 1.4.7
  glibc: "2.36"
  ipset: "7.17"
  iptables: 1.8.9
sources:
  busybox: {debian: [busybox-static]}
  conntrack: {debian: [conntrack, libmnl0, libnetfilter-conntrack3, libnfnetlink0]}
  glibc: {debian: [libc6]}
  ipset: {debian: [ipset, libipset13]}
  iptables: {debian: [iptables, libip4tc2, libip6tc2, libxtables12, libnftnl11, netbase]}
  scripts: {folder: scripts}
layers:
  glibc:
    files:
      lib/:
        - glibc:lib/*/ld-linux*
        - glibc:lib/*/lib[cm].so.*
        - glibc:lib/*/libdl.so.*
        - glibc:lib/*/libpthread.so.*
        - glibc:lib/*/libresolv.so.*
    links:
      lib: [lib64]
    write:
      etc/nsswitch.conf: |
        hosts: files dns
  busybox:
    files:
      bin/: [busybox:bin/busybox]
    applets: bin/busybox
    links:
      ../../bin/env: [usr/bin/env]
    write:
      etc/passwd: |
        root:x:0:0:root:/:/bin/sh
        nobody:x:65534:65534:nobody:/:/bin/false
      etc/group: |
        root:x:0:
        nobody:x:65534:
  netfilter:
    files:
      etc/: [iptables:etc/protocols, iptables:etc/ethertypes]
      lib/: ["iptables:usr/lib/*/lib*.so.*", "ipset:usr/lib/*/lib*.so.*", "conntrack:usr/lib/*/lib*.so.*"]
      usr/lib/xtables/: ["iptables:usr/lib/*/xtables/*"]
      usr/sbin/: ["iptables:usr/sbin/xtables-*-multi", ipset:usr/sbin/ipset, conntrack:usr/sbin/conntrack, scripts:iptables-select]
    links:
      iptables-select:
        - usr/sbin/iptables
        - usr/sbin/iptables-save
        - usr/sbin/iptables-restore
        - usr/sbin/ip6tables
        - usr/sbin/ip6tables-save
        - usr/sbin/ip6tables-restore
