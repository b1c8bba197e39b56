package kubeadm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// FeatureGates returns the gates that are set for each program, such as kube-apiserver or kubeadm.
func (c *Config) FeatureGates() map[string]map[string]bool {
	byProgram := map[string]map[string]bool{}
	add := func(program, gate string, on bool) {
		if byProgram[program] == nil {
			byProgram[program] = map[string]bool{}
		}
		byProgram[program][gate] = on
	}
	for program, document := range c.gateMaps() {
		for gate, on := range get[Object](document, "featureGates") {
			add(program, gate, on == true)
		}
	}
	for _, flags := range c.gateFlags() {
		for gate, on := range flags.gates() {
			add(flags.program, gate, on)
		}
	}
	return byProgram
}

func (c *Config) gateMaps() map[string]Object {
	return map[string]Object{"kubeadm": c.documents.Cluster, "kubelet": c.documents.Kubelet, "kube-proxy": c.documents.KubeProxy}
}

// flagList is where a program's flags are.
type flagList struct {
	program  string
	document Object
	key      string
}

func (c *Config) gateFlags() []flagList {
	d := c.documents
	return []flagList{
		{"kube-apiserver", d.Cluster, "apiServer.extraArgs"},
		{"kube-controller-manager", d.Cluster, "controllerManager.extraArgs"},
		{"kube-scheduler", d.Cluster, "scheduler.extraArgs"},
		{"kubelet", d.Init, kubeletArgsKey},
		{"kubelet", d.Join, kubeletArgsKey},
	}
}

func (f flagList) gates() map[string]bool {
	gates := map[string]bool{}
	for _, entry := range objects(f.document, f.key) {
		if entry["name"] == "feature-gates" {
			parsed, _ := parseGates(get[string](entry, "value")) // checked when it was read
			maps.Copy(gates, parsed)
		}
	}
	return gates
}

func parseGates(text string) (map[string]bool, error) {
	gates := map[string]bool{}
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		gate, value, _ := strings.Cut(pair, "=")
		on, err := strconv.ParseBool(strings.TrimSpace(value))
		if err != nil {
			return nil, fmt.Errorf("`feature-gates` has %.60q: write each gate as Name=true or Name=false", pair)
		}
		gates[strings.TrimSpace(gate)] = on
	}
	return gates, nil
}

// settleFeatureGates drops the two gates that sealos wrote into every cluster, once Kubernetes has
// them always on and no longer knows their names, and the empty flags that sealos left behind.
func (c *Config) settleFeatureGates() {
	retired := func(gate string, on bool) bool {
		return on && (gate == "TTLAfterFinished" && c.since(24) || gate == "EphemeralContainers" && c.since(26))
	}
	for _, document := range c.gateMaps() {
		maps.DeleteFunc(get[Object](document, "featureGates"), func(gate string, on any) bool { return retired(gate, on == true) })
	}
	for _, flags := range c.gateFlags() {
		var pairs []string
		for gate, on := range flags.gates() {
			if !retired(gate, on) {
				pairs = append(pairs, gate+"="+strconv.FormatBool(on))
			}
		}
		slices.Sort(pairs)
		list, _ := take(flags.document, flags.key).([]any)
		list = slices.DeleteFunc(list, func(entry any) bool { return nameOf(entry) == "feature-gates" })
		if len(pairs) > 0 {
			list = append(list, Object{"name": "feature-gates", "value": strings.Join(pairs, ",")})
		}
		if len(list) > 0 {
			set(flags.document, flags.key, list)
		}
	}
}
