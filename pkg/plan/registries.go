package plan

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"slipway/pkg/clusterfile"
	"slipway/pkg/node"
)

// registryHost is one table of containerd's hosts.toml.
type registryHost struct {
	Capabilities []string          `toml:"capabilities"`
	CA           string            `toml:"ca,omitempty"`
	SkipVerify   bool              `toml:"skip_verify,omitempty"`
	OverridePath bool              `toml:"override_path,omitempty"`
	Header       map[string]string `toml:"header,omitempty"`
}

// siteRegistries writes a hosts.toml for each of the site's registries. Such a file hides the default
// one, so it names the cluster's registry first. Credentials go only to their own host.
func (p *planner) siteRegistries() fileSet {
	set := fileSet{name: "registries", title: "configure registries"}
	for _, registry := range p.Spec.Site.Registries {
		dir := "/etc/containerd/certs.d/" + registry.Host
		var text bytes.Buffer
		add := func(url string, host registryHost) {
			host.Capabilities, host.OverridePath = []string{"pull", "resolve"}, strings.Contains(url, "/v2")
			table, err := toml.Marshal(map[string]map[string]registryHost{"host": {url: host}})
			if err != nil {
				p.refuse("", err.Error(), "")
			}
			// The tables are tried in the order in which they stand, under one heading.
			text.Write(bytes.TrimPrefix(table, []byte("[host]\n")))
		}
		if env := p.leader.env; p.rootfs.some().Native() {
			own := registryHost{Header: basicAuth(env["registryUsername"], env["registryPassword"]), SkipVerify: env["SLIPWAY_REGISTRY_INSECURE"] != ""}
			if _, ok := p.leader.files.Find("etc/registry-ca.crt"); ok {
				own.CA = "/etc/containerd/certs.d/_default/ca.crt"
			}
			add(cmp.Or(env["SLIPWAY_REGISTRY_URL"], "https://"+env["registryDomain"]+":"+env["registryPort"]), own)
		}
		host := registryHost{SkipVerify: registry.Insecure}
		if registry.CA != "" {
			host.CA = dir + "/site-ca.crt"
			set.files = append(set.files, textFile(host.CA, registry.CA))
		}
		for _, mirror := range registry.Mirrors {
			add(mirror, host)
		}
		host.Header = basicAuth(registry.Username, registry.Password)
		add("https://"+upstream(registry), host)
		set.files = append(set.files, node.File{Path: dir + "/hosts.toml", Data: text.Bytes()})
	}
	return set
}

// registryLogins serves the registries that take no password with a request, and ask for a token.
// containerd fetches one with the login that it has for the host which asked.
func (p *planner) registryLogins(m *member) fileSet {
	set := fileSet{name: "registry-logins", title: "log in to registries", then: rereadByContainerd(m)}
	logins := map[string]string{}
	for _, registry := range p.Spec.Site.Registries {
		if registry.Password != "" {
			logins[upstream(registry)] = encodeLogin(registry.Username, registry.Password)
		}
	}
	if site := p.Spec.Site.PrivateRegistry; site != nil && site.Password != "" {
		logins[site.Address] = encodeLogin(site.Username, site.Password)
	}
	text := []byte("version = 3\n")
	for _, host := range slices.Sorted(maps.Keys(logins)) {
		text = fmt.Appendf(text, "[plugins.'io.containerd.cri.v1.images'.registry.configs.%q.auth]\nauth = %q\n", host, logins[host])
	}
	if len(logins) > 0 && p.rootfs.some().Native() {
		set.files = []node.File{{Path: "/etc/containerd/conf.d/slipway-logins.toml", Data: text}}
	}
	return set
}

func upstream(registry clusterfile.Registry) string {
	if registry.Host == "docker.io" {
		return "registry-1.docker.io"
	}
	return registry.Host
}

func basicAuth(user, password string) map[string]string {
	if password == "" {
		return nil
	}
	return map[string]string{"Authorization": "Basic " + encodeLogin(user, password)}
}

func encodeLogin(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}
