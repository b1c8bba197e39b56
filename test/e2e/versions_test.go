package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"slipway/pkg/lab"
)

func TestBothVersionsByRunAndByApply(t *testing.T) {
	long(t)
	for name, create := range map[string]func(*site){
		"v1.24.3 by run": func(s *site) {
			s.slipway("run", kubernetes124, router, s.probe(), "-e", "NODES=3", "--masters", s.addresses(1), "--nodes", s.addresses(2, 3))
			s.prints(2, "kubelet --version", "Kubernetes v1.24.3")
		},
		"v1.24.3 by apply": func(s *site) {
			s.slipway("apply", "-f", s.clusterfile([]int{1}, []int{2, 3}, []string{kubernetes124, router, s.probe()}, "  env: [NODES=3]\n"))
			s.slipway("status")
		},
	} {
		t.Run(name, func(t *testing.T) { create(newSite(t, 3, lab.Options{})) })
	}
}

// TestChartWithItsOwnTemplate keeps the fault that Cilium's chart met: values.yaml beside a shorter values.yaml.tmpl.
func TestChartWithItsOwnTemplate(t *testing.T) {
	long(t)
	s := newSite(t, 1, lab.Options{})
	const values = "# as upstream wrote it\nword: whole\ntail: kept\n"
	chart := s.build("network", map[string]string{
		"Kubefile":                    "FROM scratch\nCOPY . .\n" + `CMD ["helm install net charts/net", "cp charts/net/values.yaml /tmp/arrived"]`,
		"charts/net/Chart.yaml":       "{apiVersion: v2, name: net, version: 1.0.0}\n",
		"charts/net/values.yaml":      values,
		"charts/net/values.yaml.tmpl": "word: {{ .NOT_OURS }}\n",
		"charts/net/templates/c.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: net}, data: {text: '{{ .Values.word }} {{ .Values.tail }}'}}\n",
	})
	output := s.slipway("apply", "-f", s.clusterfile([]int{1}, nil, []string{kubernetes124, chart},
		"---\napiVersion: kubeadm.k8s.io/v1beta3\nkind: InitConfiguration\nskipPhases: [addon/kube-proxy]\n"))
	s.contains(output, "values.yaml.tmpl", "no image brings a pod network")
	s.prints(1, "cat /tmp/arrived", strings.TrimSuffix(values, "\n"))
	s.prints(1, "kubectl get configmap net -o jsonpath={.data.text}; kubectl -n kube-system get daemonsets -o name", "whole kept")
}

// TestWhatIsPinnedIsWhatRuns changes two pins under a live cluster.
func TestWhatIsPinnedIsWhatRuns(t *testing.T) {
	long(t)
	s := newSite(t, 1, lab.Options{})
	const repinned = "slipway/kubernetes:e2e-repinned"
	manifest := s.file("pins.yaml", "format: 1\nextends: [packages/kubernetes:v1.34.3]\npins: {helm: 3.18.5, containerd: 2.4.2}\n")
	// Assembling downloads, so it runs outside the lab.
	if output, err := exec.CommandContext(t.Context(), s.program, "assemble", "-f", manifest, "-t", repinned).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	const versions = "helm version --short; kubectl get node node1 -o jsonpath={.status.nodeInfo.containerRuntimeVersion}"
	s.slipway("run", kubernetes, router, "--masters", s.addresses(1))
	s.lacks(s.on(1, versions), "v3.18.5", "2.4.2")
	s.slipway("run", repinned)
	s.contains(s.on(1, versions), "v3.18.5", "containerd://2.4.2")
	s.contains(s.slipway("inspect", repinned), "3.18.5", "2.4.2")
}
