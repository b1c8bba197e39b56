package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"slipway/pkg/clusterfile"
	"slipway/pkg/fleet"
	"slipway/pkg/node"
	"slipway/pkg/plan"
)

// probe is a command whose output is worth having.
type probe struct {
	name   string
	argv   string
	master bool
}

func probes() []probe {
	const kubectl = "kubectl --kubeconfig " + plan.AdminConf + " --request-timeout 10s "
	return []probe{
		{"kubelet.log", "journalctl --no-pager -n 3000 -u kubelet", false},
		{"runtime.log", "journalctl --no-pager -n 2000 -u containerd -u crio -u docker -u image-cri-shim", false},
		{"slipway.log", "journalctl --no-pager -n 1000 -u slipway-proxy -u slipway-renew -u registry", false},
		{"units.txt", "systemctl --no-pager --failed", false},
		{"containers.txt", "crictl ps --all", false},
		{"images.txt", "crictl images", false},
		{"disks.txt", "df -h --local", false},
		{"routes.txt", "ip route show table all", false},
		{"nodes.txt", kubectl + "describe nodes", true},
		{"pods.txt", kubectl + "get pods --all-namespaces -o wide", true},
		{"events.txt", kubectl + "get events --all-namespaces", true},
	}
}

// Diagnose hands keep a named text for all that it can learn of the cluster. What cannot be learnt is such a text too.
func (s *Session) Diagnose(ctx context.Context, keep func(name, text string) error) error {
	spec, err := s.State.Spec.Masked().Marshal()
	err = errors.Join(err, keep("Clusterfile", string(spec)))
	logs, _ := filepath.Glob(filepath.Join(s.Home.Logs(), "*-"+s.Name+"-*.log")) // the pattern is sound
	for _, path := range logs[max(len(logs)-5, 0):] {
		text, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, keep("runs/"+filepath.Base(path), string(text)))
	}
	return errors.Join(err, fleet.Each(s.State.Spec.Hosts, func(host clusterfile.Host) error {
		s.Introduce(&s.State.Spec, host)
		return s.diagnoseHost(ctx, host, func(name, text string) error { return keep(host.Address+"/"+name, text) })
	}))
}

func (s *Session) diagnoseHost(ctx context.Context, host clusterfile.Host, keep func(name, text string) error) error {
	client := s.Fleet.Client(host.Address)
	facts, err := client.Facts(ctx, plan.Query(&s.State.Spec, s.State))
	if err != nil {
		return keep("unreachable.txt", err.Error())
	}
	encoded, err := json.MarshalIndent(facts, "", "  ")
	err = errors.Join(err, keep("facts.json", string(encoded)))
	output := func(argv string) string {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		var stdout, stderr strings.Builder
		if err := client.Run(ctx, node.Command{Argv: strings.Fields(argv)}, &stdout, &stderr); err != nil {
			return fmt.Sprintln(stdout.String(), err)
		}
		return stdout.String() + stderr.String()
	}
	for _, p := range probes() {
		if !p.master || host.IsMaster() {
			err = errors.Join(err, keep(p.name, output(p.argv)))
		}
	}
	for _, name := range plan.ControlPlane() {
		if id := strings.Fields(output("crictl ps --all --quiet --latest --name ^" + name + "$")); host.IsMaster() && len(id) == 1 {
			err = errors.Join(err, keep(name+".log", output("crictl logs --tail 2000 "+id[0])))
		}
	}
	return err
}
