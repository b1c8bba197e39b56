package imagecmd

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/CycloneDX/cyclonedx-go"

	"slipway/internal/expect"
)

func TestListTagAndRemove(t *testing.T) {
	m := newMachine(t, noHub)
	old := m.build("-t app:1", "old")
	id := m.build("-t app:1 --label team=a", "new")
	m.run("tag app:1 example.com/app:2")
	m.prints("images -f label=team=a --format {{.Name}}:{{.Tag}}", "example.com/app:2\nlocalhost/app:1")
	m.prints("images -q --no-trunc app", "sha256:"+id)
	if table := strings.Split(m.run("images --digests"), "\n"); len(table) != 4 || !strings.HasPrefix(table[0], "REPOSITORY") {
		t.Errorf("images printed %q", table)
	}
	m.fails("images absent", "no such image")
	m.fails("rmi", "either name images")
	m.prints("rmi --prune", old)
	m.fails("rmi "+id, "more than one tag")
	m.prints("rmi app:1", "untagged: localhost/app:1")
	m.run("rmi --all")
	m.prints("images -o json", "[]")
}

func TestSaveAndLoadThroughAPipe(t *testing.T) {
	from, to := newMachine(t, noHub), newMachine(t, noHub)
	from.build("-t a:1", "a")
	from.build("-t b:1", "b")
	archive, err := from.command("save a:1 b:1").Output()
	expect.OK(t, err)
	load := to.command("load")
	load.Stdin = strings.NewReader(string(archive))
	if out, err := load.Output(); err != nil || string(out) != "Loaded image: localhost/a:1\nLoaded image: localhost/b:1\n" {
		t.Errorf("load: %v, %s", err, out)
	}
	from.run("save --format oci-dir -o layout a:1 b:1")
	if index := from.read("layout/index.json"); !strings.Contains(index, "a:1") || !strings.Contains(index, "b:1") {
		t.Errorf("index.json is %s", index)
	}
}

func TestManifestLists(t *testing.T) {
	m := newMachine(t, noHub)
	m.build("-t app:amd --arch amd64", "amd")
	arm := m.build("-t app:arm --platform linux/arm64", "arm")
	m.fails("manifest exists app:1", "no such image")
	m.fails("manifest create app:1 app:amd localhost/absent", "no such image")
	m.run("manifest create app:1 app:amd")
	m.fails("manifest create app:1", "--amend")
	m.run("manifest add app:1 app:arm")
	m.run("manifest annotate --annotation k=v app:1 app:arm")
	if list := m.run("manifest inspect app:1"); !strings.Contains(list, `"k": "v"`) {
		t.Errorf("the list is %s", list)
	}
	m.prints("inspect --arch arm64 -f {{.FromImageID}} app:1", arm)
	m.run("manifest remove app:1 app:arm")
	m.fails("inspect --arch arm64 app:1", "no image for linux/arm64")
	m.fails("manifest rm app:amd", "not a manifest list")
	m.run("manifest rm app:1")
	m.prints("images --format {{.Tag}}", "arm\namd")
}

func TestRenderAndCreate(t *testing.T) {
	m := newMachine(t, noHub)
	m.write(map[string]string{
		"k/Kubefile":   "FROM scratch\nLABEL sealos.io.type=rootfs version=v1.34.3 slipway.io/format=1\nENV A=image\nCOPY etc etc\n",
		"k/etc/a.tmpl": "{{.A}} {{.B}} {{.SEALOS_SYS_KUBE_VERSION}} {{.registryPassword}}",
	})
	m.run("build -t k k")
	m.fails("render k -o out", "etc/a.tmpl")
	m.run("render k -o out -e B=x,y")
	if got := m.read("out/etc/a"); got != "image x,y v1.34.3 made-for-each-cluster" {
		t.Errorf("rendered %q", got)
	}
	m.fails("render k -o out -e B=1", "not empty")
	created, err := os.ReadFile(m.run("create --short -e A=1,B=2 k") + "/etc/a")
	if err != nil || !strings.HasPrefix(string(created), "1 2 ") {
		t.Errorf("created %q, %v", created, err)
	}
}

// startHolding returns a process that keeps an image mounted, and the line that it printed.
func (m *machine) startHolding(ref string) (*exec.Cmd, string) {
	m.Helper()
	holder := m.command("hold " + ref)
	holder.Stderr = os.Stderr
	_, err := holder.StdinPipe()
	expect.OK(m.T, err)
	out, err := holder.StdoutPipe()
	expect.OK(m.T, err)
	expect.OK(m.T, holder.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	expect.OK(m.T, err)
	return holder, line
}

func TestAKilledProcessLeavesTheStoreUsable(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root's mounts outlive their process")
	}
	m := newMachine(t, noHub)
	m.build("-t app", "x")
	holder, _ := m.startHolding("app")
	m.prints("hold app", "0 x")
	m.fails("rmi app", "another slipway is using it")
	expect.OK(t, holder.Process.Kill())
	_ = holder.Wait()
	m.prints("hold app", "0 x")
	m.run("rmi app")
	if mounts, _ := os.ReadFile("/proc/self/mounts"); strings.Contains(string(mounts), m.dir) {
		t.Error("a mount was left")
	}
}

func TestWithoutRoot(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root to become nobody; the other tests now run without root anyway")
	}
	const nobody = 65534
	m := newMachine(t, noHub)
	expect.OK(t, os.Chmod(filepath.Dir(m.dir), 0o755))
	expect.OK(t, exec.Command("cp", m.program, m.dir+"/slipway").Run())
	expect.OK(t, exec.Command("chown", "-R", "65534:65534", m.dir).Run())
	m.program, m.user = m.dir+"/slipway", &syscall.Credential{Uid: nobody, Gid: nobody}

	id := m.build("-t app", "x")
	m.write(map[string]string{"child/Kubefile": "FROM app\nCOPY . more\n"})
	m.run("build -t child child")
	m.run("save -o app.tar app")
	m.run("rmi app child")
	m.run("load -i app.tar")
	m.prints("images -q --no-trunc", "sha256:"+id)
	m.prints("hold app", "65534 x") // still the user, not the namespace's root
	m.fails("hold localhost/absent", "no such image")
}

func TestInspectListsWhatTheImageShips(t *testing.T) {
	hub := startRegistry(t, "")
	m := newMachine(t, hub)
	m.build("-t web:1 --platform linux/amd64,linux/arm64", "web")
	m.run("push --tls-verify=false web:1 " + hub + "/hub/library/web:1")
	m.write(map[string]string{
		"c/Kubefile": `FROM scratch
LABEL slipway.io/components='[{"name":"helm","version":"v3","source":"example.com/helm"}]'
ENV TAG=1
COPY . .
CMD ["helm install site charts/site --set tag=$(TAG)"]`,
		"c/charts/site/Chart.yaml":         "apiVersion: v2\nname: site\nversion: 0.1.0\n",
		"c/charts/site/values.yaml":        "tag: never-pushed\n",
		"c/charts/site/templates/pod.yaml": "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: 'web:{{.Values.tag}}'}]}}",
	})
	m.run("build -t site --platform linux/amd64,linux/arm64 c")
	var digests []string
	for _, arch := range []string{"amd64", "arm64"} {
		var bom cyclonedx.BOM
		expect.OK(t, json.Unmarshal([]byte(m.run("inspect -f cyclonedx --arch "+arch+" site")), &bom))
		var got []string
		for _, c := range *bom.Components {
			got = append(got, c.Name+" "+c.Version)
		}
		if want := []string{"helm v3", "site 0.1.0", "library/web 1"}; !slices.Equal(got, want) {
			t.Fatalf("components %q, want %q", got, want)
		}
		digests = append(digests, (*(*bom.Components)[2].Properties)[0].Value)
	}
	if digests[0] == digests[1] {
		t.Error("both platforms got the same container image")
	}
}
