package clusterfile

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"slipway/pkg/kubeadm"
	"slipway/pkg/render"
	"slipway/pkg/ssh"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const (
	noHosts = "kind: Cluster\nmetadata: {name: demo}\nspec:\n  image: [k8s:v1]\n"
	usual   = noHosts + `  ssh: {passwd: "012345", port: 2222}
  hosts:
    - ips: ["192.0.2.1:2222"]
      roles: [master, registry]
    - ips: [192.0.2.2, 192.0.2.3]
      roles: [node]
`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func load(text string, o Options) (*Cluster, error) {
	o.File, o.Stdin = "-", strings.NewReader(text)
	return Load(context.Background(), o)
}

func write(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func edited(oldAndNew ...string) string { return strings.NewReplacer(oldAndNew...).Replace(usual) }

func same[T any](t interface{ Errorf(string, ...any) }, got, want T) {
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestSpellingsOfOneCluster(t *testing.T) {
	want := &Cluster{Name: "demo", Images: []Image{{Ref: "k8s:v1"}}, SSH: ssh.Login{Passwd: "012345", Port: 2222}, Hosts: []Host{
		{Address: "192.0.2.1", Roles: []string{"master", "registry"}}, {Address: "192.0.2.2", Roles: []string{"node"}}, {Address: "192.0.2.3", Roles: []string{"node"}},
	}}
	for name, text := range map[string]string{
		"usual":         usual,
		"windows":       "\ufeff" + edited("\n", "\r\n"),
		"bare password": edited(`"012345"`, "012345"),
		"capitals":      edited("master", "Master", "hosts", "Hosts", "ips", "IPS"),
		"range":         edited("192.0.2.2, ", "192.0.2.2-"),
		"subnet":        edited("[192.0.2.2, 192.0.2.3]", "192.0.2.2/31"),
		"empty parts":   "# site\n---\n\n---\nkind: InitConfiguration\nSkipPhases: null\n---\n" + usual + "status: {phase: x}\n---\n",
		"registry role": edited(", registry", "") + "    - {ips: [192.0.2.1], roles: [registry]}\n",
		"template":      edited(`"012345"`, `{{ .Values.password | default "012345" | quote }}`),
	} {
		t.Run(name, func(t *testing.T) { same(t, must(load(text, Options{})), want) })
	}
}

func TestMistakes(t *testing.T) {
	const loop = "{{ range until 3 }}\n# one\n# two\n{{ end }}\n"
	for text, want := range map[string]string{
		edited("hosts", "host"):                                                           "line 6: spec.host: no such key, did you mean `hosts`?",
		loop + edited("hosts", "host"):                                                    "line 10: spec.host: no such key",
		edited("192.0.2.3", "192.0.2.1"):                                                  "line 9: spec.hosts[1].ips[1]: 192.0.2.1 is listed as both master and node",
		edited("192.0.2.3", "192.0.2.256"):                                                "line 9: spec.hosts[1].ips[1]: \"192.0.2.256\" is neither",
		edited("192.0.2.3", `"fd00::/64"`):                                                "limit of 10000 hosts",
		edited("master", "node"):                                                          "line 6: spec.hosts: no host has the role `master`",
		edited("[node]", "[worker]"):                                                      "line 10: spec.hosts[1].roles: 192.0.2.2 would not be in the cluster",
		edited("demo", "../x"):                                                            "line 2: metadata.name: \"../x\" cannot name a cluster",
		edited("k8s:v1", "K8S:v1"):                                                        "line 4: spec.image[0]",
		edited("  image: [k8s:v1]\n", ""):                                                 "no image is listed",
		edited("Cluster", "Clustre"):                                                      "did you mean `Cluster`?",
		edited("passwd: ", "passwd:"):                                                     "line 5: spec.ssh.passwd: ",
		usual + "      nodeName: a\n":                                                     "line 11: spec.hosts[1].nodeName: 192.0.2.2 and 192.0.2.3 would both be named a",
		usual + "      taints: [a=b:NoSchedul]\n":                                         "did you mean `NoSchedule`?",
		usual + "      nodeAddress: 10.0.0.0/33\n":                                        "line 11: spec.hosts[1].nodeAddress",
		usual + "  env: [012345]\n":                                                       "line 11: spec.env[0]: a variable has no =",
		usual + "  site: {timeZone: Mars, dataDir: /}\n":                                  "line 11: spec.site.timeZone: no such time zone as \"Mars\": use a name such as Europe/Berlin or UTC\nstandard input: line 11: spec.site.dataDir",
		usual + "  site: {proxy: {http: 'u:012345@p:1'}}\n":                               "spec.site.proxy.http: not a URL",
		usual + "  site: {privateRegistry: {ca: /no/file}}\n":                             "spec.site.privateRegistry.ca: cannot be read",
		usual + "  site: {privateRegistry: {address: '[fd00::1]:5000'}}\n":                "privateRegistry.address: images cannot be pushed to an IPv6 address",
		usual + "---\n" + usual:                                                           "line 12: kind: this is a second Cluster",
		usual + "---\nkind: Config\nspec:\n  path: ../x\n":                                "line 14: spec.path: ",
		noHosts + "  hosts: [{ips: [], roles: [master]}]\n":                               "names no host",
		usual + "# {{ .Values.site }}\n":                                                  "line 11: {{.Values.site}} is not set",
		usual + "# {{ if }}\n":                                                            "line 11: in the template: missing value for if",
		usual + "{{ range 9999999999 }}{{ end }}":                                         "line 11: the template passes its limit",
		`{{ range 99 }}{{ repeat 99999 "x" }}{{ end }}`:                                   "output passes the limit",
		`{{ $a := "x" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}`:                    "arguments pass the limit",
		`{{ printf (repeat 999 "%999999[1]d") 1 }}`:                                       "arguments pass the limit",
		`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`:                   "deeper than the limit",
		`{{ $d := dict }}{{ set $d "d" $d }}`:                                             "contains itself",
		usual + "---\nkind: ClusterConfiguration\nnetworking:\n  podSubnet: 192.0.0.0/16": "line 14: networking.podSubnet: the pod range 192.0.0.0/16 holds the hosts' addresses",
	} {
		if _, err := load(text, Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "012345") {
			t.Errorf("%s\ngot %v\nwant %s", text, err, want)
		}
	}
}

func TestValuesAndConfigFiles(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "a: {b: 1.20}") }))
	defer server.Close()
	cluster := must(load(noHosts+"  env: ['V={{ .Values.a.b }} {{ .Values.a.c }} {{ .Values.a.d }} {{ .Values.n }}', SEALOS_SYS_X=1]", Options{
		Values:      []string{write(t, "a: {b: 1, c: 012345, d: 3}\nn: 10000000"), server.URL},
		Set:         []string{`a.d=x\,y`},
		Env:         map[string]string{"E": "1"},
		ConfigFiles: []string{write(t, "kind: Config\nspec: {path: etc/a.tmpl, data: '{{ .X }}'}")},
	}))
	same(t, cluster.Env, map[string]string{"V": "1.20 012345 x,y 10000000"})
	same(t, cluster.Images[0].Env, map[string]string{"E": "1"})
	same(t, cluster.Configs, []render.Config{{Path: "etc/a.tmpl", Data: "{{ .X }}"}})
}

func TestTerraform(t *testing.T) {
	same(t, must(load(noHosts, Options{TFJSON: "testdata/kubeone.json"})).Hosts, []Host{
		{Address: "192.0.2.1", SSH: ssh.Login{User: "ubuntu", Port: 2222}, Roles: []string{"master"}, NodeName: "cp-1", NodeAddress: "10.1.0.1"},
		{Address: "10.1.0.2", SSH: ssh.Login{Jump: "gate@[2001:db8::9]:22"}, Roles: []string{"node"}, NodeAddress: "10.1.0.2"},
	})
	own := `{"other": {"value": 1}, "slipway_hosts": {"type": ["tuple"], "value": [{"ips": ["a"], "roles": ["master"]}]}}`
	same(t, must(load(noHosts, Options{TFJSON: write(t, own)})).Hosts, []Host{{Address: "a", Roles: []string{"master"}}})
	for text, want := range map[string]string{"{}": "names no host", strings.Replace(own, "ips", "ip", 1): "did you mean `ips`"} {
		if _, err := load(noHosts, Options{TFJSON: write(t, text)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestWhatSealosWrites(t *testing.T) {
	cluster := must(Load(t.Context(), Options{File: "testdata/generated.yaml"}))
	same(t, cluster.Images, []Image{{Ref: "labring/kubernetes:v1.24.3"}, {Ref: "labring/calico:v3.24.1"}})
	config := must(kubeadm.New(kubeadm.Options{Version: "v1.24.3", User: cluster.Kubeadm}))
	file := string(must(config.ForMaster(kubeadm.Node{Name: "b", Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.9")}}, kubeadm.MasterOptions{})))
	for text, want := range map[string]int{"name: srv": 1, "- pods": 1, "192.0.2.1": 0, "feature-gates": 0, "flushFrequency: 5000000000": 1, "dataDir: /var/lib/etcd": 1} {
		if got := strings.Count(file, text); got != want {
			t.Errorf("%q appears %d times in\n%s", text, got, file)
		}
	}

	saved := must(LoadSaved("Clusterfile", []byte(edited("012345", "{{x")+"  unknown: 1\n  env: [bare]\n"+
		"status: {phase: ClusterSuccess, conditions: [{type: a}], mounts: [{imageName: k8s:v1, mountPoint: /x, env: {A: b}}]}")))
	same(t, saved.Mounts, []Mount{{ImageName: "k8s:v1", Env: map[string]string{"A": "b"}}})
	same(t, fmt.Sprint(saved.Phase, len(saved.Cluster.Hosts), saved.Cluster.SSH.Passwd), "ClusterSuccess3{{x")
}

func TestSecrets(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	cluster := must(load(usual+`      ssh: {pkData: hidden1, sudoPasswd: hidden2}
  env: [registryPassword=hidden3, "OPTS=--set auth.password=hidden4", PLAIN=shown]
  site:
    proxy: {http: "http://u:hidden5@proxy:3128"}
    privateRegistry: {address: r, username: u, password: hidden6, ca: `+write(t, ca)+`}
    registries: [{host: docker.io, username: u, password: hidden7}]
---
{kind: InitConfiguration, bootstrapTokens: [{token: hidden8}]}
`, Options{}))
	same(t, cluster.Site.PrivateRegistry.CA, ca)
	if shown := string(must(cluster.Masked().Marshal())); strings.Contains(shown, "hidden") || strings.Contains(shown, "012345") || !strings.Contains(shown, "PLAIN=shown") {
		t.Errorf("masked as\n%s", shown)
	}
	stored := cluster.WithoutLogins()
	same(t, stored.Login(stored.Hosts[1]), ssh.Login{Port: 2222})
	same(t, cluster.Secrets(), strings.Fields("hidden1 hidden2 hidden3 hidden4 hidden5 hidden6 hidden7 hidden8 012345"))
}

// roundTrip checks that a cluster survives being written as a Clusterfile, and being stored.
func roundTrip(t interface{ Errorf(string, ...any) }, cluster *Cluster) {
	same(t, must(load(string(must(cluster.Marshal())), Options{})), cluster)
	stored := &Cluster{}
	same(t, json.Unmarshal(must(json.Marshal(cluster)), stored), nil)
	same(t, stored, cluster)
}

func TestAnyTextStaysText(t *testing.T) {
	pieces := []string{"{{", "}}", "{", "'", `"`, "\n", "\r", "---", " ", "\t", "#", ": ", "0", "1e3", "null", "yes", "é", "=", ",", `\`, "*", "\u0085", strings.Repeat("word ", 20)}
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 8), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		cluster := must(load(usual, Options{}))
		cluster.SSH.Passwd, cluster.Command = text.Draw(t, "password"), []string{text.Draw(t, "command")}
		cluster.Images[0].Env = map[string]string{"A": text.Draw(t, "value")}
		cluster.Configs = []render.Config{{Path: "a", Data: text.Draw(t, "data")}}
		cluster.Hosts[2].Address, cluster.Hosts[2].SSH.Port = "fd00::3", rapid.Uint16Max(2000).Draw(t, "port")
		roundTrip(t, cluster)
	})
}

func TestManyHosts(t *testing.T) {
	var text strings.Builder
	text.WriteString(usual)
	for i := range 5000 {
		fmt.Fprintf(&text, "    - ips: [10.1.%d.%d]\n      roles: [node, amd64]\n      nodeName: n%d\n      labels: {rack: r%[1]d}\n      env: [A=%[3]d]\n", i/250, i%250, i)
	}
	cluster := must(load(text.String(), Options{}))
	same(t, len(cluster.Hosts), 5003)
	roundTrip(t, cluster)
}

func TestManualsExamplesLoadAndFitTheSchema(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	same(t, compiler.AddResource("schema", must(jsonschema.UnmarshalJSON(bytes.NewReader(must(Schema()))))), nil)
	fits := func(document string) error {
		return must(compiler.Compile("schema")).Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(must(yaml.YAMLToJSON([]byte(document)))))))
	}
	if fits(edited("hosts", "host")) == nil {
		t.Error("the schema accepts an unknown key")
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/clusterfile.md"))), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		text := example[1]
		switch {
		case strings.HasPrefix(text, "spec:\n"):
			text = noHosts + strings.TrimPrefix(text, "spec:\n")
		case !strings.Contains(text, "kind: Cluster\n"):
			text = noHosts + "---\n" + text
		}
		cluster, err := load(text, Options{Set: []string{"masters={192.0.2.1}"}})
		if err == nil {
			_, err = kubeadm.New(kubeadm.Options{Version: "v1.34.3", User: cluster.Kubeadm})
		}
		if err != nil {
			t.Fatalf("%s\n%v", text, err)
		}
		roundTrip(t, cluster)
		if strings.Contains(text, "{{") {
			text = string(must(cluster.Marshal()))
		}
		for document := range strings.SplitSeq(text, "---\n") {
			same(t, fits(document), nil)
		}
	}
}

func TestAnEmptyListOfHostsIsPointedOut(t *testing.T) {
	var warnings []string
	must(load(noHosts+"  hosts:\n{{ range .Values.hosts }}{{ end }}", Options{Warn: func(text string) { warnings = append(warnings, text) }}))
	same(t, warnings, []string{"standard input: line 5: spec.hosts: the list is empty, so this machine is the cluster's only host"})
}
