package kubeadm

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const testToken = "abcdef.0123456789abcdef"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func documents(text string) Documents { return must(ParseDocuments([]byte(text))) }

func configOf(version, user string) *Config {
	return must(New(Options{Version: version, User: documents(user)}))
}

func testNode(addresses string) Node {
	return Node{
		Name: "n1", Addresses: must(parseAddresses(addresses)), CRISocket: "/run/containerd/containerd.sock", CgroupDriver: "systemd",
		Taints: []Taint{{Key: "disk", Effect: "NoSchedule"}},
		Labels: map[string]string{"disk": "ssd", "topology.kubernetes.io/zone": "a", "node-role.kubernetes.io/edge": ""},
	}
}

// sample returns a master's file and a worker's, for a cluster that uses every layer.
func sample(version, addresses string) (master, worker []byte) {
	node := testNode(addresses)
	config := must(New(Options{
		Version: version, ClusterName: "demo", MasterAddresses: node.Addresses, AuditPolicy: true, ConntrackReadOnly: true,
		Image: documents("kind: KubeletConfiguration\nmaxPods: 150\npodPidsLimit: 4096"),
		User:  documents(string(must(os.ReadFile("testdata/user.yaml")))),
	}))
	membership := "n1=https://" + netip.AddrPortFrom(node.Addresses[0], 2380).String()
	return must(config.ForMaster(node, MasterOptions{BootstrapToken: testToken, EtcdInitialCluster: membership, EtcdClusterState: "existing"})),
		must(config.ForWorker(node, testToken, "/discovery.conf"))
}

func TestGolden(t *testing.T) {
	for version, addresses := range map[string]string{"v1.18.20": "10.0.0.1", "v1.24.3": "fd00::1", "v1.34.3": "10.0.0.1,fd00::1"} {
		master, worker := sample(version, addresses)
		got, name := slices.Concat(master, worker), "testdata/"+version+".golden.yaml"
		if *update {
			if err := os.WriteFile(name, got, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if string(got) != string(must(os.ReadFile(name))) {
			t.Errorf("%s differs (go test -update rewrites it):\n%s", name, got)
		}
	}
}

func TestSettings(t *testing.T) {
	subnets := func(c *Config) any { return fmt.Sprint(c.PodSubnets(), c.ServiceSubnets()) }
	endpoint := func(c *Config) any { return fmt.Sprint(c.Endpoint(), " ", c.APIPort()) }
	skips := func(c *Config) any {
		return fmt.Sprint(c.Skips(phaseKubeProxy), c.Skips(phaseCoreDNS), c.Skips("addon"))
	}
	for _, test := range []struct {
		user string
		read func(*Config) any
		want any
	}{
		{"", subnets, "[100.64.0.0/10] [10.96.0.0/22]"},
		{"{kind: ClusterConfiguration, networking: {podSubnet: 'fd01::5/48, 10.8.0.0/16'}}", subnets, "[fd01::/48 10.8.0.0/16] [fd00:10:96::/112 10.96.0.0/22]"},
		{"", endpoint, "apiserver.cluster.local:6443 6443"},
		{"{kind: ClusterConfiguration, controlPlaneEndpoint: 'fd00::9'}", endpoint, "[fd00::9]:6443 6443"},
		{"{kind: ClusterConfiguration, controlPlaneEndpoint: 'lb.example.com:443'}", endpoint, "lb.example.com:443 6443"},
		{"{kind: InitConfiguration, localAPIEndpoint: {bindPort: 0}}", endpoint, "apiserver.cluster.local:6443 6443"},
		{"{kind: InitConfiguration, skipPhases: [addon]}", skips, "true true true"},
		{"{kind: ClusterConfiguration, proxy: {disabled: true}}", skips, "true false false"},
		{"{kind: InitConfiguration, nodeRegistration: {taints: []}}", func(c *Config) any { return len(c.MasterTaints()) }, 0},
		{"{kind: ClusterConfiguration, etcd: {external: {endpoints: ['https://e:2379']}}}", func(c *Config) any { return c.EtcdDataDir() + c.ExternalEtcd().Endpoints[0] }, "https://e:2379"},
		{
			"{kind: KubeletConfiguration, featureGates: {EphemeralContainers: true, NodeSwap: true}}\n---\n{kind: ClusterConfiguration, scheduler: {extraArgs: {feature-gates: A=false}}}",
			func(c *Config) any { return fmt.Sprint(c.FeatureGates()) }, "map[kube-scheduler:map[A:false] kubelet:map[NodeSwap:true]]",
		},
	} {
		if got := test.read(configOf("v1.34.3", test.user)); got != test.want {
			t.Errorf("%s: got %v, want %v", test.user, got, test.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for user, want := range map[string]string{
		"{kind: ClusterConfiguration, networking: {podSubnet: 10.0.0.0/8}}":                                "overlaps the pod range 10.0.0.0/8",
		"{kind: ClusterConfiguration, networking: {serviceSubnet: 'fd00::/64'}}":                           "from /108 to /124",
		"{kind: ClusterConfiguration, networking: {podSubnet: 10.8.0.0/25}}":                               "node-cidr-mask-size-ipv4",
		"{kind: ClusterConfiguration, scheduler: {extraEnvs: [{name: A}]}}":                                "only from v1.31",
		"{kind: ClusterConfiguration, scheduler: {extraArgs: [{name: v, value: 1}, {name: v, value: 2}]}}": "each flag once",
		"{kind: ClusterConfiguration, scheduler: {extraArgs: {--v: 1}}}":                                   "leading dashes",
		"{kind: InitConfiguration, skipPhases: [addon/kubeproxy]}":                                         "did you mean `addon/kube-proxy`",
		"{kind: KubeletConfiguration, maxPod: 3}":                                                          "did you mean `maxPods`",
		"{kind: JoinConfiguration, nodeRegistration: {name: a}}":                                           "set nodeName",
		"{kind: InitConfiguration, apiVersion: kubeadm.k8s.io/v1}":                                         "v1beta4",
	} {
		parsed, err := ParseDocuments([]byte(user))
		if err == nil {
			_, err = New(Options{Version: "v1.24.3", User: parsed})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", user, err, want)
		}
	}
}

func TestWritingChangesNeitherInputsNorConfig(t *testing.T) {
	text := string(must(os.ReadFile("testdata/user.yaml")))
	for _, version := range []string{"v1.18.20", "v1.34.3"} {
		user := documents(text)
		config := must(New(Options{Version: version, User: user}))
		must(config.ForMaster(testNode("10.0.0.1"), MasterOptions{BootstrapToken: testToken, EtcdInitialCluster: "a=b"}))
		must(config.ForWorker(testNode("10.0.0.2"), testToken, "/discovery.conf"))
		if !reflect.DeepEqual(user, documents(text)) || !reflect.DeepEqual(config, configOf(version, text)) {
			t.Errorf("%s: writing a node's file left a trace", version)
		}
	}
}

func TestCompare(t *testing.T) {
	const cluster = "kind: ClusterConfiguration\n"
	for user, want := range map[string]Changes{
		cluster + "networking: {dnsDomain: cluster.local}":                      {},
		"kind: KubeletConfiguration\ncpuManagerPolicy: none":                    {},
		cluster + "apiServer: {certSANs: [a.example.com]}":                      {APIServer: true, Certificates: true},
		cluster + "scheduler: {extraArgs: {v: 2}}":                              {Scheduler: true},
		cluster + "etcd: {local: {imageTag: '3.6.5'}}":                          {Etcd: true},
		cluster + "dns: {imageTag: v2}":                                         {DNS: true},
		"kind: KubeletConfiguration\nmaxPods: 5":                                {Kubelet: true},
		"kind: KubeProxyConfiguration\nmode: nftables":                          {KubeProxy: true},
		"kind: InitConfiguration\nskipPhases: [addon/kube-proxy]":               {KubeProxy: true},
		"kind: InitConfiguration\nnodeRegistration: {taints: []}":               {Taints: true},
		"kind: JoinConfiguration\nnodeRegistration: {kubeletExtraArgs: {v: 2}}": {KubeletFlags: true},
	} {
		got, err := Compare(configOf("v1.34.3", ""), configOf("v1.34.3", user))
		if want.Keys = got.Keys; err != nil || !reflect.DeepEqual(got, want) || got.Any() == reflect.DeepEqual(Changes{Keys: got.Keys}, want) {
			t.Errorf("%s: got %+v, %v; want %+v", user, got, err, want)
		}
	}
	for user, want := range map[string]string{
		cluster + "networking: {podSubnet: 10.8.0.0/16}":             "from 100.64.0.0/10 to 10.8.0.0/16",
		cluster + "etcd: {local: {dataDir: /data/etcd}}":             "start empty",
		cluster + "etcd: {external: {endpoints: ['http://e:1']}}":    "external etcd",
		"kind: InitConfiguration\nlocalAPIEndpoint: {bindPort: 443}": "bindPort",
	} {
		if _, err := Compare(configOf("v1.34.3", ""), configOf("v1.34.3", user)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", user, err, want)
		}
	}
}

func TestUpgradeAloneChangesOnlyTheVersion(t *testing.T) {
	got, err := Compare(configOf("v1.30.3", ""), configOf("v1.31.4", ""))
	if err != nil || !got.Version || len(got.Keys) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
	for to, allowed := range map[string]bool{"v1.33.4": true, "v1.33.5": true, "v1.34.0": true, "v1.33.3": false, "v1.35.0": false, "latest": false} {
		if err := CheckSkew("v1.33.4", to); (err == nil) != allowed {
			t.Errorf("to %s: %v", to, err)
		}
	}
}

func TestFromCluster(t *testing.T) {
	live := must(FromCluster(
		"apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\nkubernetesVersion: v1.24.3\nimageRepository: k8s.gcr.io\nnetworking: {podSubnet: 10.8.0.0/16}\n",
		"kind: KubeletConfiguration\nkeyOfALaterVersion: 1\nmaxPods: 7\n", ""))
	want := documents("{kind: InitConfiguration, skipPhases: [addon/kube-proxy]}\n---\n{kind: ClusterConfiguration, networking: {podSubnet: 10.8.0.0/16}}\n---\n{kind: KubeletConfiguration, maxPods: 7}")
	if !reflect.DeepEqual(live, want) {
		t.Errorf("got %v, want %v", live, want)
	}
}
