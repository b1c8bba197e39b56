package plan

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"slipway/pkg/clusterfile"
	"slipway/pkg/graph"
	"slipway/pkg/kubeadm"
	"slipway/pkg/node"
)

func timeUnits() []string { return []string{"chrony", "chronyd", "systemd-timesyncd"} }

func chronyConfigs() []string { return []string{"/etc/chrony/chrony.conf", "/etc/chrony.conf"} }

func zoneFile(zone string) string { return path.Join("/usr/share/zoneinfo", zone) }

// timeService finds the unit that keeps a host's clock, and chrony's file if it is chrony.
func timeService(facts *node.Facts) (unit, chronyConfig string) {
	for _, name := range timeUnits() {
		if facts.Units[name].Exists {
			unit = cmp.Or(unit, name)
		}
	}
	for _, config := range chronyConfigs() {
		if _, ok := facts.Files[config]; ok && strings.HasPrefix(unit, "chrony") {
			return unit, config
		}
	}
	return unit, ""
}

func (p *planner) checkSite(m *member) {
	site := p.Spec.Site
	if _, ok := m.Facts.Files[zoneFile(site.TimeZone)]; site.TimeZone != "" && !ok {
		p.refuse(m.address(), "it does not know the time zone "+site.TimeZone, "install tzdata")
	}
	if unit, _ := timeService(m.Facts); site.NTPServers != nil && unit == "" {
		p.refuse(m.address(), "it has no time service to give ntpServers to", "install chrony or systemd-timesyncd")
	}
}

// applySite writes the site's settings, and returns the step after which the container runtime may start.
func (p *planner) applySite(m *member, needs []graph.ID) graph.ID {
	zone := fileSet{name: "time-zone", title: "set the time zone"}
	if name := p.Spec.Site.TimeZone; name != "" {
		zone.files = []node.File{{Path: "/etc/localtime", Link: zoneFile(name)}}
	}
	ids := known([]graph.ID{
		p.keep(m, zone, needs...), p.keep(m, p.timeServers(m), needs...),
		p.keep(m, p.httpProxy(m), needs...), p.keep(m, p.siteRegistries(), needs...),
	})
	if len(ids) == 0 {
		return ""
	}
	return p.add(m.address(), "site", "", nil, ids...).check().ID
}

func (p *planner) timeServers(m *member) fileSet {
	unit, chronyConfig := timeService(m.Facts)
	// A host in a container may not set its clock, and its unit then does not start.
	set := fileSet{name: "ntp", title: "set the time servers", then: []Action{Run{Command: run("systemctl", "restart", unit).Command, Optional: true}}}
	servers := p.Spec.Site.NTPServers
	if len(servers) == 0 {
		return set
	}
	if chronyConfig == "" {
		set.files = []node.File{textFile("/etc/systemd/timesyncd.conf.d/slipway.conf", "[Time]\nNTP=\nNTP="+strings.Join(servers, " ")+"\n")}
		return set
	}
	config := "driftfile /var/lib/chrony/drift\nmakestep 1 3\nrtcsync\n"
	for _, server := range servers {
		config += "server " + server + " iburst\n"
	}
	set.files = []node.File{textFile(chronyConfig, config)}
	return set
}

// proxyEnviron is the site's HTTP proxy, from which the cluster's own names and ranges are exempt.
func (p *planner) proxyEnviron() []string {
	if p.proxy != nil || p.Spec.Site.Proxy.HTTP+p.Spec.Site.Proxy.HTTPS == "" {
		return slices.Clip(p.proxy)
	}
	site := p.Spec.Site.Proxy
	endpoint, _, _ := kubeadm.SplitAddress(p.config.Endpoint()) // kubeadm.New has checked it
	exempt := slices.Concat(site.NoProxy, texts(p.config.PodSubnets()), texts(p.config.ServiceSubnets()),
		[]string{"localhost", "127.0.0.1", "::1", kubeadm.APIName, endpoint, ".svc", "." + p.config.DNSDomain()})
	if registry := p.Spec.Site.PrivateRegistry; registry != nil {
		host, _, _ := kubeadm.SplitAddress(registry.Address)
		exempt = append(exempt, host)
	}
	// Whole subnets, so that adding a host changes nothing on the others.
	for _, m := range p.presentMasters() {
		exempt = append(exempt, p.rootfsVariables(m.spec, m.now.Arch)["registryDomain"])
		for _, link := range m.Facts.Interfaces {
			for _, prefix := range link.Addresses {
				if slices.Contains(m.now.NodeAddresses, prefix.Addr()) {
					exempt = append(exempt, prefix.Masked().String())
				}
			}
		}
	}
	slices.Sort(exempt)
	for _, pair := range [][2]string{{"HTTP_PROXY", site.HTTP}, {"HTTPS_PROXY", site.HTTPS}, {"NO_PROXY", strings.Join(slices.Compact(exempt), ",")}} {
		if pair[1] != "" {
			p.proxy = append(p.proxy, pair[0]+"="+pair[1], strings.ToLower(pair[0])+"="+pair[1])
		}
	}
	return slices.Clip(p.proxy)
}

func (p *planner) httpProxy(m *member) fileSet {
	set := fileSet{name: "http-proxy", title: "set the HTTP proxy", then: []Action{run("systemctl", "daemon-reload")}}
	if m.Facts.Units["containerd"].Active {
		set.then = append(set.then, run("systemctl", "try-restart", "containerd"))
	}
	if p.proxyEnviron() == nil {
		return set
	}
	// The values stay out of the unit, which every user can read through systemctl.
	const values = "/etc/slipway/http-proxy.env"
	var text bytes.Buffer
	for _, pair := range p.proxyEnviron() {
		name, value, _ := strings.Cut(pair, "=")
		fmt.Fprintf(&text, "%s=%s\n", name, strconv.Quote(value))
	}
	set.files = []node.File{{Path: values, Data: text.Bytes()}}
	for _, unit := range []string{"containerd", "crio", "docker"} {
		set.files = append(set.files, textFile(unitDir+"/"+unit+".service.d/slipway-proxy.conf", "[Service]\nEnvironmentFile="+values+"\n"))
	}
	return set
}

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
			own := registryHost{Header: basicAuth(env["registryUsername"], env["registryPassword"])}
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
		add(upstream(registry), host)
		set.files = append(set.files, node.File{Path: dir + "/hosts.toml", Data: text.Bytes()})
	}
	return set
}

func upstream(registry clusterfile.Registry) string {
	if registry.Host == "docker.io" {
		return "https://registry-1.docker.io"
	}
	return "https://" + registry.Host
}

func basicAuth(user, password string) map[string]string {
	if password == "" {
		return nil
	}
	return map[string]string{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
}
