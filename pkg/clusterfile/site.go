package clusterfile

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the operator's machine may have no zone files

	"slipway/pkg/kubeadm"
)

// loadSite reads the certificates and keys that are given as files.
func (l *loader) loadSite(site Site, at place) Site {
	load := func(text *string, at place) {
		if *text == "" || strings.Contains(*text, "-----BEGIN") {
			return
		}
		source, err := l.open(*text)
		if err != nil {
			l.refuse(at, "cannot be read (%v): give PEM text, or the path of a file that holds it", cmp.Or(errors.Unwrap(err), err))
		}
		*text = string(source.Text)
	}
	site.NTPServers, site.Registries, site.Proxy.NoProxy = orNil(site.NTPServers), orNil(site.Registries), orNil(site.Proxy.NoProxy)
	if site.DataDir != "" {
		site.DataDir = path.Clean(site.DataDir)
	}
	for i := range site.Registries {
		registry := &site.Registries[i]
		load(&registry.CA, at.below(".registries[%d].ca", i))
		registry.Mirrors = orNil(registry.Mirrors)
		for j, mirror := range registry.Mirrors {
			if !strings.Contains(mirror, "://") {
				registry.Mirrors[j] = "https://" + mirror
			}
		}
	}
	if private := site.PrivateRegistry; private != nil {
		load(&private.CA, at.below(".privateRegistry.ca"))
		private.Namespace = strings.Trim(private.Namespace, "/")
	}
	if etcd := site.ExternalEtcd; etcd != nil {
		load(&etcd.CA, at.below(".externalEtcd.ca"))
		load(&etcd.Cert, at.below(".externalEtcd.cert"))
		load(&etcd.Key, at.below(".externalEtcd.key"))
	}
	return site
}

var (
	plainPath      = regexp.MustCompile(`^(/[\w.@+-]+)+$`)
	noProxyEntry   = regexp.MustCompile(`^[\w.*:/\[\]-]+$`)
	repositoryPath = regexp.MustCompile(`^[a-z0-9]+(([./]|__?|-+)[a-z0-9]+)*$`)
)

func (v *validator) site(site Site, at place) {
	if _, err := time.LoadLocation(site.TimeZone); err != nil || site.TimeZone == "Local" {
		v.refuse(at.below(".timeZone"), "no such time zone as %.60q: use a name such as Europe/Berlin or UTC", site.TimeZone)
	}
	for i, server := range site.NTPServers {
		if host, _, err := kubeadm.SplitAddress(server); err != nil || !strings.EqualFold(host, server) {
			v.refuse(at.below(".ntpServers[%d]", i), "%.80q is not a server: give one name or address, with no port or options", server)
		}
	}
	v.check(at.below(".proxy.http"), checkURL(site.Proxy.HTTP, "http", "https", "socks5"))
	v.check(at.below(".proxy.https"), checkURL(site.Proxy.HTTPS, "http", "https", "socks5"))
	for i, entry := range site.Proxy.NoProxy {
		if !noProxyEntry.MatchString(entry) {
			v.refuse(at.below(".proxy.noProxy[%d]", i), "%.80q is not one name, address or subnet: give each an item of its own", entry)
		}
	}
	if dir := site.DataDir; dir != "" && (!plainPath.MatchString(dir) || path.Clean(dir) != dir || isSystemFolder(dir)) {
		v.refuse(at.below(".dataDir"), "%.80q cannot be the data folder: give the absolute path of a folder of its own, with no spaces, such as /data/slipway", dir)
	}
	listed := map[string]bool{}
	for i, registry := range site.Registries {
		at := at.below(".registries[%d]", i)
		v.registry(at, "host", registry)
		if listed[registry.Host] {
			v.refuse(at.below(".host"), "%s is listed twice: join the two entries", registry.Host)
		}
		listed[registry.Host] = true
	}
	if p := site.PrivateRegistry; p != nil {
		v.registry(at.below(".privateRegistry"), "address", Registry{Host: p.Address, Username: p.Username, Password: p.Password, CA: p.CA})
		if host, _, _ := kubeadm.SplitAddress(p.Address); strings.Contains(host, ":") {
			v.refuse(at.below(".privateRegistry.address"), "images cannot be pushed to an IPv6 address: give a host name that leads to it")
		}
		if p.Namespace != "" && !repositoryPath.MatchString(p.Namespace) {
			v.refuse(at.below(".privateRegistry.namespace"), "%.80q cannot be part of an image's name: use lower-case letters, digits, dashes and slashes", p.Namespace)
		}
	}
	if site.ExternalEtcd != nil {
		v.etcdCredentials(*site.ExternalEtcd, at.below(".externalEtcd"))
	}
}

func isSystemFolder(dir string) bool {
	top, _, _ := strings.Cut(dir[1:], "/")
	return slices.Contains([]string{"proc", "sys", "dev", "run", "boot"}, top) ||
		slices.Contains([]string{"/bin", "/etc", "/home", "/lib", "/root", "/sbin", "/tmp", "/usr", "/var", "/var/lib"}, dir)
}

func (v *validator) registry(at place, hostKey string, registry Registry) {
	if _, _, err := kubeadm.SplitAddress(registry.Host); err != nil {
		v.refuse(at.below(".%s", hostKey), "not a registry's name: give host or host:port, with no scheme, login or path")
	}
	for i, mirror := range registry.Mirrors {
		v.check(at.below(".mirrors[%d]", i), checkURL(mirror, "https", "http"))
	}
	if (registry.Username == "") != (registry.Password == "") {
		v.refuse(at, "a login needs both username and password: add the other")
	}
	v.check(at.below(".ca"), checkCA(registry.CA))
}

func (v *validator) etcdCredentials(given EtcdCredentials, at place) {
	v.check(at.below(".ca"), checkCA(given.CA))
	if _, err := tls.X509KeyPair([]byte(given.Cert), []byte(given.Key)); err != nil && given.Cert+given.Key != "" {
		v.refuse(at, "cert and key are not a pair (%v): give the client certificate and its own unencrypted key", err)
	}
	paths := v.cluster.Kubeadm.ExternalEtcd()
	if paths == nil || given.CA != "" && paths.CAFile == "" || given.Cert != "" && paths.CertFile == "" {
		v.refuse(at, "these files have no place on the masters: give endpoints, caFile, certFile and keyFile under etcd.external in a ClusterConfiguration")
	}
}

func checkCA(text string) error {
	if strings.Contains(text, "PRIVATE KEY") {
		return errors.New("holds a private key, which every host would receive: give only the CA's certificate")
	}
	if text != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(text)) {
		return errors.New("holds no certificate: give it in PEM form, which starts with -----BEGIN CERTIFICATE-----")
	}
	return nil
}

// checkURL never repeats the text, which may hold a password.
func checkURL(text string, schemes ...string) error {
	u, err := url.Parse(text)
	if text != "" && (err != nil || u.Hostname() == "" || !slices.Contains(schemes, u.Scheme) || strings.ContainsAny(text, " \"\\")) {
		return fmt.Errorf("not a URL: write it as %s://host:port, and percent-encode punctuation in a password", schemes[0])
	}
	return nil
}
