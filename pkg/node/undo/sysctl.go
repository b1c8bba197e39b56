package undo

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const sysctlFolder = "/proc/sys/net/"

// clusterSysctls are the settings that hooks, kube-proxy and pod networks change. Others are the administrator's business.
func clusterSysctls() []string {
	return []string{
		"ipv4/ip_forward", "ipv4/ip_local_reserved_ports", "ipv4/vs/conntrack", "ipv4/vs/conn_reuse_mode", "ipv4/vs/expire_*",
		"ipv4/conf/all/accept_redirects", "ipv4/conf/*/route_localnet", "ipv4/conf/*/rp_filter", "ipv4/conf/*/arp_ignore", "ipv4/conf/*/arp_announce",
		"ipv6/conf/all/forwarding", "ipv6/conf/default/forwarding", "bridge/bridge-nf-call-*",
		"netfilter/nf_conntrack_tcp_timeout_close_wait", "netfilter/nf_conntrack_tcp_timeout_established", "netfilter/nf_conntrack_tcp_be_liberal",
	}
}

func readSysctls() map[string]string {
	values := map[string]string{}
	for _, pattern := range clusterSysctls() {
		paths, _ := filepath.Glob(sysctlFolder + pattern)
		for _, path := range paths {
			if value, err := os.ReadFile(path); err == nil {
				values[strings.TrimPrefix(path, sysctlFolder)] = string(value)
			}
		}
	}
	return values
}

func restoreSysctls(before map[string]string) (err error) {
	// Backwards, because writing ip_forward resets settings under ipv4/conf.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(before))) {
		if now, readErr := os.ReadFile(sysctlFolder + name); readErr == nil && string(now) != before[name] {
			err = errors.Join(err, os.WriteFile(sysctlFolder+name, []byte(before[name]), 0))
		}
	}
	return err
}
