package proxy

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

// The proxy runs as root, stripped of root's powers, so that it can read files in root's own folders.
// The shell's kill is used because a minimal host has no other.
const unit = `[Unit]
Description=Slipway's proxy to the Kubernetes API and the cluster's registry
After=network.target
Before=containerd.service kubelet.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=%s proxy %s
ExecReload=/bin/sh -c "kill -HUP $MAINPID"
Restart=always
RestartSec=1
LimitNOFILE=65536
OOMScoreAdjust=-999
CapabilityBoundingSet=CAP_NET_BIND_SERVICE
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
PrivateDevices=yes
ProtectControlGroups=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX
RestrictNamespaces=yes
RestrictRealtime=yes
LockPersonality=yes
MemoryDenyWriteExecute=yes
SystemCallArchitectures=native

[Install]
WantedBy=multi-user.target
`

// Unit returns the systemd unit that runs "HELPER proxy CONFIG". The helper must be in a lasting place.
func Unit(helperPath, configPath string) []byte {
	quote := func(path string) string { return strconv.Quote(strings.ReplaceAll(path, "%", "%%")) }
	// systemd expands variables in arguments, but not in the program's path.
	return fmt.Appendf(nil, unit, quote(helperPath), quote(strings.ReplaceAll(configPath, "$", "$$")))
}

// notifyReady tells systemd, if it is listening, that the units which wait for this one may start.
func notifyReady() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_, err = conn.Write([]byte("READY=1"))
	return err
}
