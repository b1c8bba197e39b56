package clusterfile

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"slipway/pkg/strictyaml"
)

// terraformOutputs are those that name hosts: Slipway's own, and those of KubeOne's example configurations.
type terraformOutputs struct {
	Slipway struct {
		Value []hostGroup `json:"value"`
	} `json:"slipway_hosts"`
	KubeOneHosts struct {
		Value struct {
			ControlPlane kubeOneGroup `json:"control_plane"`
		} `json:"value"`
	} `json:"kubeone_hosts"`
	KubeOneWorkers struct {
		Value map[string]kubeOneGroup `json:"value"`
	} `json:"kubeone_static_workers"`
}

// Shape passes over other outputs and the rest of KubeOne's keys, but is strict inside slipway_hosts.
func (terraformOutputs) Shape() *strictyaml.Shape {
	shape := ignoring[terraformOutputs]()
	shape.Open = true
	for _, output := range shape.Fields {
		output.Open = true
	}
	shape.Fields["kubeone_hosts"].Fields["value"].Open = true
	return shape
}

type kubeOneGroup struct {
	PublicAddress  []string          `json:"public_address"`
	PrivateAddress []string          `json:"private_address"`
	Hostnames      []string          `json:"hostnames"`
	SSHUser        string            `json:"ssh_user"`
	SSHPort        uint16            `json:"ssh_port"`
	SSHKeyFile     string            `json:"ssh_private_key_file"`
	Bastion        string            `json:"bastion"`
	BastionPort    uint16            `json:"bastion_port"`
	BastionUser    string            `json:"bastion_user"`
	Labels         map[string]string `json:"labels"`
}

func (kubeOneGroup) Shape() *strictyaml.Shape {
	shape := ignoring[kubeOneGroup]()
	shape.Open = true
	return shape
}

func (l *loader) readTerraform() error {
	source, err := l.open(l.TFJSON)
	if err != nil {
		return err
	}
	documents, err := strictyaml.Parse(source)
	if err != nil {
		return err
	}
	hostsBefore, problemsBefore := len(l.cluster.Hosts), len(l.problems)
	for _, document := range documents {
		var outputs terraformOutputs
		l.problems = append(l.problems, document.Decode(outputs.Shape(), &outputs)...)
		for i, group := range outputs.Slipway.Value {
			l.addGroup(group, place{document, fmt.Sprintf("slipway_hosts.value[%d]", i)})
		}
		l.addKubeOne(outputs.KubeOneHosts.Value.ControlPlane, RoleMaster, place{document, "kubeone_hosts.value.control_plane"})
		workers := outputs.KubeOneWorkers.Value
		for _, name := range slices.Sorted(maps.Keys(workers)) {
			l.addKubeOne(workers[name], RoleNode, place{document, "kubeone_static_workers.value." + name})
		}
	}
	if len(l.cluster.Hosts) == hostsBefore && len(l.problems) == problemsBefore {
		l.problems = append(l.problems, strictyaml.Problem{
			File:    source.Name,
			Message: "names no host: give all that `terraform output -json` prints, with an output slipway_hosts or kubeone_hosts",
		})
	}
	return nil
}

// addKubeOne has SSH go to a machine's public address if it has one, and Kubernetes use the private one.
func (l *loader) addKubeOne(g kubeOneGroup, role string, at place) {
	count := max(len(g.PublicAddress), len(g.PrivateAddress))
	for _, list := range [][]string{g.PublicAddress, g.PrivateAddress, g.Hostnames} {
		if len(list) != 0 && len(list) != count {
			l.refuse(at, "public_address, private_address and hostnames differ in length: give one of each for every machine")
			return
		}
	}
	access := login{User: g.SSHUser, Port: g.SSHPort, Pk: g.SSHKeyFile}
	if g.Bastion != "" {
		access.Jump = strings.TrimPrefix(cmp.Or(g.BastionUser, g.SSHUser)+"@", "@") + net.JoinHostPort(g.Bastion, strconv.Itoa(int(cmp.Or(g.BastionPort, 22))))
	}
	for i := range count {
		item := func(list []string) string {
			if len(list) == 0 {
				return ""
			}
			return list[i]
		}
		address := cmp.Or(item(g.PublicAddress), item(g.PrivateAddress))
		if address == "" {
			l.refuse(at, "machine %d has no address yet: run terraform apply", i+1)
		}
		l.addGroup(hostGroup{
			IPs: wordList{address}, Roles: wordList{role}, SSH: access,
			NodeName: item(g.Hostnames), NodeAddress: words(item(g.PrivateAddress)), Labels: g.Labels,
		}, at)
	}
}
