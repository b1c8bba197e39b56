package imagecmd

import (
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestPushAndPullWithALogin(t *testing.T) {
	registry := startRegistry(t, "secret")
	from, to := newMachine(t, noHub), newMachine(t, noHub)
	name, insecure := registry+"/team/app:1", " --insecure-registry "+registry+" "
	id := from.build("-t "+name, "x")

	from.fails("push --retry 0 "+name, "--insecure-registry")
	from.fails("push --retry 0 --insecure-registry other.example:5000 "+name, "HTTP response to HTTPS client")
	from.fails("push"+insecure+name, "authentication required")
	from.fails("login -u alice -p wrong"+insecure+registry, "invalid username/password")
	from.run("login -u alice -p secret --tls-verify=false " + registry)
	from.prints("login --get-login "+registry, "alice")
	if pushed := from.run("push --digestfile digest --compression-format zstd" + insecure + name); pushed != from.read("digest") {
		t.Errorf("printed %s, but wrote %s", pushed, from.read("digest"))
	}
	from.run("logout " + registry)
	from.fails("pull"+insecure+name, "authentication required")

	to.fails("pull --policy never "+name, "not known")
	to.prints("pull --creds alice:secret --tls-verify=false "+name, id)
	to.prints("pull --policy missing "+name, id)
}

func TestShortNamesAreLocalFirstThenDockerHub(t *testing.T) {
	hub := startRegistry(t, "")
	publisher, m := newMachine(t, hub), newMachine(t, hub)
	published := publisher.build("-t app", "published")
	publisher.run("push --tls-verify=false app " + hub + "/hub/team/app:1")

	m.write(map[string]string{"child/Kubefile": "FROM team/app:1\nENV A=1\n"})
	m.run("build child")
	m.run("rmi --all")
	m.prints("inspect -f {{.Name}}={{.FromImageID}} team/app:1", "docker.io/team/app:1="+published)
	local := m.build("-t team/app:1", "local")
	m.prints("inspect -f {{.FromImageID}} team/app:1", local)
	for out, flags := range map[string]string{"default": "", "named": "--arch " + runtime.GOARCH} {
		m.run("build -t child " + flags + " child")
		m.run("render child -o " + out)
		if got := m.read(out + "/f"); got != "local" {
			t.Errorf("with the %s platform, FROM took the %s image", out, got)
		}
	}
	m.fails("inspect team/absent:1", "manifest unknown")
}

func TestTwoArchitecturesOfOneRemoteNameCoexist(t *testing.T) {
	hub := startRegistry(t, "")
	publisher, m := newMachine(t, hub), newMachine(t, hub)
	ids := map[string]string{}
	for _, arch := range []string{"amd64", "arm64"} {
		ids[arch] = publisher.build("--manifest app --arch "+arch, arch)
	}
	publisher.run("manifest push --all --tls-verify=false app docker://" + hub + "/hub/team/app:1")

	resolveBoth := func(name string) {
		for _, arch := range []string{"arm64", "amd64"} {
			m.prints("inspect -f {{.FromImageID}} --arch "+arch+" "+name, ids[arch])
		}
	}
	m.run("manifest create --all remote team/app:1")
	resolveBoth("remote")
	m.run("rmi --all")
	resolveBoth("team/app:1")
	m.write(map[string]string{"registries.conf": strings.ReplaceAll(m.read("registries.conf"), hub, noHub)})
	m.prints("rmi --prune", "")
	resolveBoth("team/app:1")
}

func TestSignatures(t *testing.T) {
	registry := startRegistry(t, "")
	from, to := newMachine(t, noHub), newMachine(t, noHub)
	repository, insecure := registry+"/app", " --insecure-registry "+registry+" "
	from.write(map[string]string{"passphrase": "words\n"})
	from.run("keygen --passphrase-file passphrase team")
	from.run("keygen other")
	from.fails("keygen team", "exists")
	if info, err := os.Stat(from.dir + "/team.key"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the private key: %v, %v", info, err)
	}
	to.write(map[string]string{"team.pub": from.read("team.pub"), "other.pub": from.read("other.pub")})
	sign := "push --sign-by-sigstore-private-key team.key --sign-passphrase-file passphrase" + insecure + "app "
	verify := "inspect -f {{.FromImageID}} --public-key team.pub" + insecure

	from.build("-t app --platform linux/amd64,linux/arm64", "list")
	from.run(sign + repository + ":list")
	for _, arch := range []string{"arm64", "amd64"} {
		to.prints(verify+"--arch "+arch+" "+repository+":list", from.run("inspect -f {{.FromImageID}} --arch "+arch+" app"))
	}

	signed := from.build("-t app", "signed")
	from.run(sign + repository + ":1")
	from.run(sign + repository + ":2")
	to.prints(verify+repository+":1", signed)
	to.prints(verify+signed, signed)
	to.fails("inspect --public-key other.pub "+repository+":1", "is not signed by other.pub")
	to.run("tag " + repository + ":1 " + repository + ":renamed")
	to.fails(verify+repository+":renamed", "is not signed")

	from.build("-t app", "altered")
	from.run("push" + insecure + "app " + repository + ":2")
	to.fails(verify+repository+":2", "signature")
	to.run("pull" + insecure + repository + ":2")
	to.fails(verify+repository+":2", "is not signed")

	from.run("save -o " + to.dir + "/app.tar app")
	to.fails("load --public-key team.pub -i app.tar", "not a bundle")
}
