package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"slipway/pkg/lab"
	"slipway/pkg/pki"
)

// TestSiteServices puts a cluster among a site's own servers: a proxy, registries and etcd.
func TestSiteServices(t *testing.T) {
	long(t)
	s := newSite(t, 2, lab.Options{Packages: sitePackages})
	cert := s.certify(2)
	s.on(2, `
		systemd-run -q etcd --data-dir /var/lib/site-etcd --listen-client-urls https://10.77.0.12:2379 --advertise-client-urls https://10.77.0.12:2379 \
			--client-cert-auth --trusted-ca-file /etc/site.crt --cert-file /etc/site.crt --key-file /etc/site.key
		printf 'Port 3128\nLogFile "/var/log/proxy.log"\nLogLevel Connect\nTimeout 60\nMaxClients 50\n' >/etc/proxy.conf
		echo 10.77.0.1 private.test public.test mirror.test >>/etc/hosts
		systemd-run -q tinyproxy -d -c /etc/proxy.conf`)
	outside := s.startOutsideRegistries(2)
	login := "username: robot, password: " + strconv.Quote(password)
	file := s.clusterfile([]int{1}, nil, []string{kubernetes, router}, fmt.Sprintf(`  site:
    ntpServers: [10.77.0.12, ntp.test]
    proxy: {http: "http://10.77.0.12:3128", https: "http://10.77.0.12:3128"}
    externalEtcd: {ca: %[1]s, cert: %[1]s, key: %[2]s}
    registries:
      - {host: private.test, ca: %[3]s, %[4]s}
      - {host: public.test, ca: %[3]s}
      - {host: gone.test, mirrors: [mirror.test], ca: %[3]s, %[4]s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
etcd:
  external: {endpoints: ["https://10.77.0.12:2379"], caFile: /etc/site/ca.crt, certFile: /etc/site/etcd.crt, keyFile: /etc/site/etcd.key}
`, cert, s.file("site.key", s.on(2, "cat /etc/site.key")), s.file("outside.crt", outside.authority.Cert), login))
	before := s.picture(1)
	s.slipway("apply", "-f", file)
	s.finishLine(1)
	s.contains(s.slipway("plan", "-f", file), "Nothing to change")

	s.Run("the cluster lives in the site's etcd", func(t *testing.T) {
		s := s.with(t)
		s.on(2, "grep -rqa /registry/minions/node1 /var/lib/site-etcd")
		s.prints(1, "ls /etc/kubernetes/manifests | grep -c etcd; stat -c %a /etc/site/etcd.key", "0\n600")
	})
	s.Run("chrony accepts its configuration", func(t *testing.T) {
		s := s.with(t)
		s.prints(1, "chronyd -p | grep -E '^(server|pool)'", "server 10.77.0.12 iburst\nserver ntp.test iburst")
	})
	s.Run("the proxy sees nothing of the cluster's own", func(t *testing.T) {
		s := s.with(t)
		s.on(1, "kubectl logs -n kube-system daemonset/kube-proxy")
		s.lacks(s.on(2, "cat /var/log/proxy.log"), "Request (")
	})
	s.Run("outside pulls go through the proxy, and each login only to its own registry", func(t *testing.T) {
		s := s.with(t)
		for _, registry := range []string{"private.test", "public.test", "gone.test"} {
			s.on(1, "crictl pull "+registry+"/app:1")
		}
		proxied := s.on(2, "cat /var/log/proxy.log")
		s.contains(proxied, "CONNECT private.test:443", "CONNECT public.test:443", "CONNECT mirror.test:443")
		s.lacks(proxied, "sealos.hub")
		s.contains(outside.logins.String(), "private.test Basic "+base64.StdEncoding.EncodeToString([]byte("robot:"+password)))
		s.lacks(outside.logins.String(), "public.test Basic", "mirror.test Basic", "public.test form", "mirror.test form")
	})
	s.Run("reset takes the settings back", func(t *testing.T) {
		s := s.with(t)
		s.slipway("reset", "--force")
		s.asBefore(1, before)
	})
}

// certify gives a host /etc/site.crt and /etc/site.key, which sign themselves. It returns a file with the certificate.
func (s *site) certify(host int) string {
	s.Helper()
	return s.file("site.crt", s.on(host, `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site \
		-addext subjectAltName=DNS:site.test,IP:`+s.addresses(host)+` -keyout /etc/site.key -out /etc/site.crt 2>/dev/null && cat /etc/site.crt`))
}

// resolve adds a line to /etc/hosts, for hosts and for the program, which gets a mount namespace of its own.
func (s *site) resolve(line string, hosts ...int) {
	s.Helper()
	for _, host := range hosts {
		s.on(host, "echo "+line+" >>/etc/hosts")
	}
	script := `#!/bin/sh
exec unshare --mount sh -c 'mount --bind "$0" /etc/hosts && exec "$@"' '%s' '%s' "$@"
`
	s.program = s.file("slipway", fmt.Sprintf(script, s.file("hosts", line+"\n"), s.program))
	s.must(os.Chmod(s.program, 0o700))
}

// startRegistry runs Distribution on a host, with further lines of configuration below http.
func (s *site) startRegistry(host, port int, more string) {
	s.Helper()
	s.on(host, fmt.Sprintf(`cat >/etc/site-registry.yml <<'END'
version: 0.1
storage: {filesystem: {rootdirectory: /var/lib/docker-registry}}
http:
  addr: ":%d"
%s
END
systemd-run -q docker-registry serve /etc/site-registry.yml`, port, more))
	s.eventually(host, fmt.Sprintf("ss -ltn | grep :%d", port))
}

// startPrivateRegistry serves port 5443 of a certified host, to the user robot.
func (s *site) startPrivateRegistry(host int) {
	s.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	s.must(err)
	s.on(host, "echo 'robot:"+string(hash)+"' >/etc/site.htpasswd")
	s.startRegistry(host, 5443, "  tls: {certificate: /etc/site.crt, key: /etc/site.key}\nauth: {htpasswd: {realm: site, path: /etc/site.htpasswd}}")
}

// outsideRegistries are one real registry with the image app:1, under any name. Like Docker Hub, they
// answer only those who have fetched a token. That of private.test takes robot's password.
type outsideRegistries struct {
	authority pki.Pair
	registry  http.Handler
	// logins has a line for each login that was shown, after the name that it was shown to.
	logins transcript
}

func (o *outsideRegistries) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprintln(&o.logins, r.Host, r.Header.Get("Authorization"))
	_, given, _ := r.BasicAuth()
	if inForm := r.PostFormValue("password"); inForm != "" {
		given = inForm
		_, _ = fmt.Fprintln(&o.logins, r.Host, "form", inForm)
	}
	switch {
	case r.URL.Path == "/token" && (r.Host != "private.test" || given == password):
		_, _ = io.WriteString(w, `{"token": "granted", "access_token": "granted"}`)
	case r.Header.Get("Authorization") == "Bearer granted":
		o.registry.ServeHTTP(w, r)
	default:
		w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token",service="outside"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
}

// startOutsideRegistries serves on the operator's port 443, from a registry on a host.
func (s *site) startOutsideRegistries(host int) *outsideRegistries {
	s.Helper()
	s.startRegistry(host, 5000, "")
	address := s.addresses(host) + ":5000"
	s.slipway("push", "-q", "--tls-verify=false", s.build("outside", map[string]string{"Kubefile": "FROM scratch\nCOPY . .\n"}), "docker://"+address+"/app:1")
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	registry.Transport = &http.Transport{DialContext: s.lab.DialContext}
	authority, err := pki.NewAuthority("outside")
	s.must(err)
	outside := &outsideRegistries{authority: authority, registry: registry}
	listener, err := s.lab.Listen("tcp", "10.77.0.1:443")
	s.must(err)
	server := &httptest.Server{Config: &http.Server{Handler: outside}, Listener: tls.NewListener(listener, &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			pair, err := authority.IssueServer(hello.ServerName, pki.Year)
			if err != nil {
				return nil, err
			}
			cert, err := pair.TLS()
			return &cert, err
		},
	})}
	server.Start()
	s.Cleanup(server.Close)
	return outside
}
