package plan

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"slipway/pkg/clusterfile"
	"slipway/pkg/contract"
	"slipway/pkg/kube"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// sealosWorld is two masters and a worker as sealos leaves them, with the mounts that it saved.
func sealosWorld(t *testing.T) (*world, []clusterfile.Mount) {
	w := newWorld(t, 2, 1)
	rootfs, tool := rootfsImage("v1.34.3", "amd64"), appImage("tool:v1", "cp opt/tool /usr/bin")
	delete(rootfs.Labels, "slipway.io/format")
	delete(rootfs.Labels, "upgrade")
	rootfs.Cmd = []string{"echo once"}
	tool.Env, tool.Files = map[string]string{"SIZE": "1", "COLOUR": "red"}, filesOf(map[string]string{"opt/tool": "program"})
	w.setImage(rootfs)
	w.setImage(tool)
	w.Cluster = &Cluster{Nodes: map[string]kube.Node{}}
	w.State.Inherited = &kubeadm.Documents{KubeProxy: kubeadm.Object{"mode": "ipvs"}}
	for _, host := range w.Hosts {
		w.act(host, Sequence{Job{Job: node.Job{Name: hookJobs + "init"}}, AwaitAPI{}})
		host.Facts.Journal, host.Facts.ClusterSigns = nil, []string{KubeletConf}
		w.Cluster.Nodes[host.Facts.Hostname] = kube.Node{Ready: true, Version: "v1.34.3"}
		for name, text := range w.State.Secrets.Authorities.Files() {
			host.Facts.Files[PKIDir+"/"+name] = tree.Sum([]byte(*text))
		}
	}
	w.host(1).Facts.ListeningPorts = []int{5000}
	w.host(1).Facts.Files["/usr/bin/tool"] = tree.Sum([]byte("program"))
	return w, []clusterfile.Mount{
		{ImageName: rootfs.Ref, Labels: maps.Clone(rootfs.Labels)},
		{ImageName: "net:v1"},
		{ImageName: tool.Ref, Env: map[string]string{"SIZE": "2", "COLOUR": "red", "SEALOS_SYS_KUBE_VERSION": "v1.34.3"}},
	}
}

func (w *world) adopt(mounts []clusterfile.Mount) (err error) {
	w.Spec.Images = nil
	for _, image := range w.Images {
		w.Spec.Images = append(w.Spec.Images, image.Image)
	}
	adopted, err := Adopt(w.Input, mounts)
	if err == nil {
		w.State = adopted
	}
	return err
}

func TestAdoptingPlansOnlyWhatSealosLeavesUndone(t *testing.T) {
	w, mounts := sealosWorld(t)
	if err := w.adopt(mounts); err != nil {
		t.Fatal(err)
	}
	if got := w.State.Image("tool").Current.Image.Env; !maps.Equal(got, map[string]string{"SIZE": "2"}) {
		t.Errorf("-e is taken to have given %v", got)
	}
	if mode := w.State.Settings[w.State.Published].Image.KubeProxy["mode"]; mode != "ipvs" {
		t.Errorf("kube-proxy's mode is %v", mode)
	}
	got := map[string][]string{}
	for _, step := range w.plan().Changes() {
		got[step.Host] = append(got[step.Host], strings.TrimPrefix(string(step.ID), step.Host+"/"))
		if claim, ok := step.Action.(Claim); ok && (!claim.Adopted || claim.SetAside != nil) {
			t.Errorf("%s: the claim is %+v", step.Host, claim)
		}
	}
	const all, master = "claim flush names rootfs take-over undo", " archive images renewal"
	for i, want := range map[int]string{1: all + master, 2: all + master + " runtime tools-" + slug("tool"), 3: all + " proxy"} {
		if got := slices.Sorted(slices.Values(got[addressOf(i)])); !slices.Equal(got, slices.Sorted(strings.FieldsSeq(want))) {
			t.Errorf("host %d gets %v, want %s", i, got, want)
		}
	}
}

func TestAnInterruptedAdoptionGoesOn(t *testing.T) {
	w, mounts := sealosWorld(t)
	if err := w.adopt(mounts); err != nil {
		t.Fatal(err)
	}
	adopting := func() []*state.Host { return where(w.State.Hosts, func(h *state.Host) bool { return h.Adopting }) }
	w.play(w.plan(), func(step Step) bool { return step.Host == addressOf(3) })
	if left := adopting(); len(left) != 1 || left[0].Address != addressOf(3) {
		t.Fatalf("these are still being adopted: %v", left)
	}
	if text := describe(w.plan()); strings.Contains(text, "join") || !strings.Contains(text, addressOf(3)+"/take-over") {
		t.Fatal(text)
	}
	if w.converge(); len(adopting()) > 0 {
		t.Errorf("these are still being adopted: %v", adopting())
	}
}

func TestAdoptRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*world, []clusterfile.Mount){
		"not the cluster's node node3": func(w *world, _ []clusterfile.Mount) { delete(w.Cluster.Nodes, "node3") },
		"the node extra is not in":     func(w *world, _ []clusterfile.Mount) { w.Cluster.Nodes["extra"] = kube.Node{} },
		"it runs Kubernetes v1.33.4":   func(w *world, _ []clusterfile.Mount) { w.Cluster.Nodes["node2"] = kube.Node{Version: "v1.33.4"} },
		"port 5000 is in use":          func(w *world, _ []clusterfile.Mount) { w.host(3).Facts.ListeningPorts = []int{5000} },
		"Slipway's cluster other":      func(w *world, _ []clusterfile.Mount) { w.host(3).Facts.Claim = &node.Claim{Cluster: "other"} },
		`hook clean is "older.sh"`:     func(_ *world, mounts []clusterfile.Mount) { mounts[0].Labels["clean"] = "older.sh" },
	} {
		w, mounts := sealosWorld(t)
		spoil(w, mounts)
		if err := w.adopt(mounts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAdoptedSpecHasTheLastOfEachImage(t *testing.T) {
	spec := AdoptedSpec(&clusterfile.Saved{
		Cluster: &clusterfile.Cluster{Images: []clusterfile.Image{{Ref: "kubernetes:v1.33.4"}}},
		Mounts: []clusterfile.Mount{
			{ImageName: "app:v1"}, {ImageName: "net:v1"}, {ImageName: "kubernetes:v1.34.3", Type: string(contract.Rootfs)}, {ImageName: "docker.io/app:v2"},
		},
	})
	want := []string{"kubernetes:v1.34.3", "docker.io/app:v2", "net:v1"}
	if !slices.EqualFunc(spec.Images, want, func(i clusterfile.Image, ref string) bool { return i.Ref == ref }) {
		t.Errorf("got %v, want %v", spec.Images, want)
	}
}

func TestTakeOverScripts(t *testing.T) {
	const hostNetwork = "# Kubernetes-managed hosts file (host network).\n"
	kubeconfig := func(authority string, users ...string) string {
		return "data: " + base64.StdEncoding.EncodeToString([]byte(authority)) + "\n    user: " + strings.Join(users, "\n    user: ") + "\n  user:\n"
	}
	const gone = "gone"
	files := map[string][2]string{
		"hosts": {
			"127.0.0.1 api # slipway\n127.0.0.1\tlocalhost  node\n10.0.0.2 api\n10.0.0.1 hub db\n10.0.0.1 hub # old\n# 10.0.0.3 api\n10.0.0.4 api.other\n",
			"127.0.0.1 api # slipway\n127.0.0.1\tlocalhost  node\n10.0.0.1 db\n# 10.0.0.3 api\n10.0.0.4 api.other\n",
		},
		"proxy/etc-hosts": {hostNetwork + "::1 localhost\n10.0.0.2 api\n", hostNetwork + "::1 localhost\n127.0.0.1 api\n"},
		"alias/etc-hosts": {"# Kubernetes-managed hosts file.\n10.0.0.2 api\n"},
		"ca":              {"this cluster"},
		"admin":           {kubeconfig("this cluster", "kubernetes-admin"), gone},
		"viewer":          {kubeconfig("this cluster", "viewer")},
		"merged":          {kubeconfig("this cluster", "kubernetes-admin", "elsewhere")},
		"foreign":         {kubeconfig("another cluster", "kubernetes-admin")},
	}
	t.Chdir(t.TempDir())
	for name, texts := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(texts[0]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	scripts := []Run{
		shell(dropNames, "hosts", "api", "hub"), shell(renamePods, "api", "127.0.0.1", "."),
		shell(dropKubeconfigs, "ca", "admin", "viewer", "merged", "foreign", "absent"),
	}
	for _, script := range slices.Repeat(scripts, 2) {
		if output, err := exec.CommandContext(t.Context(), script.Argv[0], script.Argv[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	for name, texts := range files {
		got, err := os.ReadFile(name)
		if err != nil {
			got = []byte(gone)
		}
		if want := cmp.Or(texts[1], texts[0]); string(got) != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
