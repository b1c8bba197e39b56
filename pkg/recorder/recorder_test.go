package recorder

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slipway/internal/expect"
)

// selfSigned writes dir/name.crt and dir/name.key.
func selfSigned(dir, name string) tls.Certificate {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	base := dir + "/" + name
	cert := &pem.Block{Type: "CERTIFICATE", Bytes: expect.Value(x509.CreateCertificate(rand.Reader, template, template, public, private))}
	expect.Value(0, os.WriteFile(base+".crt", pem.EncodeToMemory(cert), 0o600))
	expect.Value(0, os.WriteFile(base+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: expect.Value(x509.MarshalPKCS8PrivateKey(private))}), 0o600))
	return expect.Value(tls.LoadX509KeyPair(base+".crt", base+".key"))
}

// rig is a recorder before a server, with the access that its kubeconfig gives.
type rig struct {
	*Recorder
	*access
	dir string
}

func newRig(t *testing.T, handler http.HandlerFunc) rig {
	dir := t.TempDir()
	api := httptest.NewUnstartedServer(handler)
	api.TLS = &tls.Config{Certificates: []tls.Certificate{selfSigned(dir, "api")}, ClientAuth: tls.RequestClientCert}
	api.StartTLS()
	t.Cleanup(api.Close)
	selfSigned(dir, "admin")
	expect.Value(0, os.WriteFile(dir+"/admin.conf", fmt.Appendf(nil, `kind: Config
current-context: here
contexts: [{name: other, context: {}}, {name: here, context: {cluster: c, user: u, namespace: kept}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: u, user: {client-certificate: admin.crt, client-key: admin.key}}]
`, api.URL, base64.StdEncoding.EncodeToString(expect.Value(os.ReadFile(dir+"/api.crt")))), 0o644))
	return startIn(t, dir)
}

func startIn(t *testing.T, dir string) rig {
	r := expect.Value(Start(dir+"/admin.conf", dir+"/api.crt", dir+"/api.key", dir+"/records"))
	t.Cleanup(func() { _ = r.Close() })
	return rig{r, expect.Value(readAccess(r.Kubeconfig())), dir}
}

func (r rig) client(identity ...tls.Certificate) *http.Client {
	transport := r.transport(identity...)
	transport.Proxy = http.ProxyURL(expect.Value(url.Parse(r.cluster.ProxyURL)))
	return &http.Client{Transport: transport}
}

func (r rig) do(method, path, body string, headers ...string) *http.Response {
	request := expect.Value(http.NewRequest(method, r.cluster.Server+path, strings.NewReader(body)))
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	return expect.Value(r.client(r.identity).Do(request))
}

func (r rig) records() []Record { return expect.Value(Read(r.dir + "/records")) }

func TestWhatIsRecorded(t *testing.T) {
	const answer = `{"metadata": {"name": "web-x7"}, "items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]}`
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Heard", strconv.Quote(string(expect.Value(io.ReadAll(request.Body)))))
		w.WriteHeader(expect.Value(strconv.Atoi(request.Header.Get("Answer"))))
		if request.Header.Get("Accept") == "application/json" {
			_, _ = io.WriteString(w, answer)
		}
	})
	const protobuf, protobufDryRun = "application/vnd.kubernetes.protobuf", "k8s\x00\x12\x05\x2a\x03All"
	const web = "/apis/apps/v1/namespaces/n/deployments/web"
	for _, c := range []struct{ method, path, body, status, want string }{
		{"POST", "/api/v1/namespaces/n/pods", "{}", "201", "{created  v1 pods n web-x7}"},
		{"POST", "/api/v1/namespaces", "{}", "201", "{created  v1 namespaces  web-x7}"},
		{"POST", "/apis/shop.example/v1/reviews", "{}", "201", "{created shop.example v1 reviews  web-x7}"},
		{"PATCH", web, "{}", "201", "{created apps v1 deployments n web}"},
		{"PATCH", web, "{}", "200", "{changed apps v1 deployments n web}"},
		{"PUT", web + "/scale", "{}", "200", "{changed apps v1 deployments n web}"},
		{"DELETE", web, `{"propagationPolicy":"Background"}`, "202", "{deleted apps v1 deployments n web}"},
		{"DELETE", "/api/v1/namespaces/n", "", "200", "{deleted  v1 namespaces  n}"},
		{"DELETE", "/api/v1/namespaces/n/pods", "", "200", "{deleted  v1 pods n a} {deleted  v1 pods n b}"},
		{"GET", web, "", "200", ""},
		{"PUT", web + "/status", "{}", "200", ""},
		{"PUT", "/api/v1/namespaces/n/finalize", "{}", "200", ""},
		{"POST", "/api/v1/namespaces/n/pods", "{}", "409", ""},
		{"POST", "/api/v1/namespaces/n/pods?dryRun=All", "{}", "201", ""},
		{"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "{}", "201", ""},
		{"DELETE", web + "?dryRun=All", "", "200", ""},
		{"DELETE", web, `{"dryRun":["All"]}`, "200", ""},
		{"DELETE", web, protobufDryRun, "200", ""},
	} {
		kind := map[bool]string{false: "application/json", true: protobuf}[c.body == protobufDryRun]
		before := len(r.records())
		response := r.do(c.method, c.path, c.body, "Answer", c.status, "Accept", protobuf, "Content-Type", kind)
		body := string(expect.Value(io.ReadAll(response.Body)))
		if got := fmt.Sprint(r.records()[before:]); got != "["+c.want+"]" {
			t.Errorf("%v: recorded %s", c, got)
		}
		if response.Status[:3] != c.status || response.Header.Get("Heard") != strconv.Quote(c.body) || (strings.Contains(c.want, "web-x7") && body != answer) {
			t.Errorf("%v: the exchange was changed: %v %s", c, response, body)
		}
	}
}

func TestOnlyTheAdministratorIsForwardedAsOne(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		for _, cert := range request.TLS.PeerCertificates {
			_, _ = io.WriteString(w, cert.Subject.CommonName)
		}
	})
	whoAmI := func(identity ...tls.Certificate) string {
		return string(expect.Value(io.ReadAll(expect.Value(r.client(identity...).Get(r.cluster.Server)).Body)))
	}
	namesake := selfSigned(t.TempDir(), "admin")
	if got := []string{whoAmI(r.identity), whoAmI(), whoAmI(namesake)}; !slices.Equal(got, []string{"admin", "", ""}) {
		t.Errorf("the server saw %q", got)
	}
	keyless := tls.Certificate{Certificate: r.identity.Certificate, PrivateKey: namesake.PrivateKey}
	if _, err := r.client(keyless).Get(r.cluster.Server); err == nil {
		t.Error("the certificate was enough, without its key")
	}
	elsewhere := httptest.NewTLSServer(nil)
	defer elsewhere.Close()
	if _, err := r.client(r.identity).Get(elsewhere.URL); err == nil || !strings.Contains(err.Error(), "Forbidden") {
		t.Errorf("a tunnel to another server: %v", err)
	}
}

func TestWatchesStreamAndUpgradesPass(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		control := http.NewResponseController(w)
		if request.Header.Get("Upgrade") == "" {
			_, _ = io.WriteString(w, "event\n")
			_ = control.Flush()
			<-request.Context().Done()
			return
		}
		conn, _, _ := control.Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	})
	watch := r.do("GET", "/api/v1/pods?watch=1", "").Body
	exec := r.do("POST", "/api/v1/namespaces/n/pods/p/exec", "", "Connection", "Upgrade", "Upgrade", "SPDY/3.1").Body
	expect.Value(io.WriteString(exec.(io.Writer), "event\n"))
	for _, stream := range []io.ReadCloser{watch, exec} {
		if line, err := bufio.NewReader(stream).ReadString('\n'); line != "event\n" {
			t.Errorf("got %q, %v", line, err)
		}
		_ = stream.Close()
	}
}

func TestFilesAcrossARestart(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) {})
	text := string(expect.Value(os.ReadFile(r.Kubeconfig())))
	if mode := expect.Value(os.Stat(r.Kubeconfig())).Mode(); mode != 0o600 || !strings.Contains(text, "namespace: kept") || !strings.Contains(text, "kind: Config") {
		t.Errorf("the copy has mode %v, and reads:\n%s", mode, text)
	}
	r.do("PUT", "/api/v1/nodes/one", "")
	expect.Value(r.journal.WriteString(`{"verb":"torn`))
	expect.Value(0, r.Close())
	if _, err := os.Stat(r.Kubeconfig()); err == nil || len(r.records()) != 1 {
		t.Error("Close must delete the credential and keep the records")
	}
	startIn(t, r.dir).do("PUT", "/api/v1/nodes/two", "")
	if got := fmt.Sprint(r.records()); got != "[{changed  v1 nodes  one} {changed  v1 nodes  two}]" {
		t.Error(got)
	}
}

func TestTargetReadsEveryObjectsPath(t *testing.T) {
	name := rapid.OneOf(rapid.StringMatching(`[a-z][a-z0-9.:-]{0,8}`), rapid.SampledFrom([]string{"namespaces", "status", "scale", "apis"}))
	rapid.Check(t, func(t *rapid.T) {
		want, path := Record{Version: "v1", Resource: "things", Name: name.Draw(t, "name")}, "/api/v1"
		if rapid.Bool().Draw(t, "grouped") {
			want.Group = name.Draw(t, "group")
			path = "/apis/" + want.Group + "/v1"
		}
		if rapid.Bool().Draw(t, "namespaced") {
			want.Namespace = name.Draw(t, "namespace")
			path += "/namespaces/" + want.Namespace
		}
		if got, subresource, ok := target(path + "/things/" + want.Name); got != want || subresource != "" || !ok {
			t.Fatalf("%s: got %v, %q", path, got, subresource)
		}
	})
}
