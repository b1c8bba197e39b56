package node_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"slipway/pkg/node"
	nt "slipway/pkg/node/nodetest"
)

// pretendAPI accepts every deletion.
func pretendAPI(t *testing.T, host *nt.Host) *node.RecordAPI {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	t.Cleanup(server.Close)
	api := &node.RecordAPI{Kubeconfig: host.Path("admin.conf"), ServingCert: host.Path("api.crt"), ServingKey: host.Path("api.key")}
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	nt.Must(t, err)
	nt.Write(t, api.ServingKey, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	nt.Write(t, api.ServingCert, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	nt.Write(t, api.Kubeconfig, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: x, contexts: [{name: x, context: {cluster: x, user: x}}],
  clusters: [{name: x, cluster: {server: %q, certificate-authority: %[2]q}}],
  users: [{name: x, user: {client-certificate: %[2]q, client-key: %[3]q}}]}`, server.URL, api.ServingCert, api.ServingKey))
	return api
}

func deleteNamespace(t *testing.T, kubeconfig, name string) {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	nt.Must(t, err)
	client, err := rest.HTTPClientFor(config)
	nt.Must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, config.Host+"/api/v1/namespaces/"+name, nil)
	nt.Must(t, err)
	response, err := client.Do(request)
	nt.Must(t, err)
	nt.Must(t, response.Body.Close())
}

type onLine func(string)

func (f onLine) Write(p []byte) (int, error) { f(strings.TrimSpace(string(p))); return len(p), nil }

func TestRecordsAccumulateOverFailedAttempts(t *testing.T) {
	host := nt.NewHost(t)
	client, gate := host.Client(), host.Path("go")
	job := node.Job{
		Name: "app", RecordAPI: pretendAPI(t, host),
		Command: shell(`echo "$KUBECONFIG"; until rm "$1" 2>/dev/null; do sleep 0.01; done; false`, gate),
	}
	for _, step := range []struct{ key, namespace, want string }{{"1", "a", "a"}, {"1", "b", "ab"}, {"2", "c", "c"}} {
		job.Key = step.key
		entry, err := client.RunJob(t.Context(), job, onLine(func(kubeconfig string) {
			deleteNamespace(t, kubeconfig, step.namespace)
			nt.Write(t, gate, "")
		}))
		nt.Fails(t, err, "status 1")
		var names string
		for _, record := range entry.Records {
			names += record.Name
		}
		nt.Equal(t, "records", names, step.want)
		nt.Equal(t, "journal", facts(t, client).Job("app").Records, entry.Records)
	}
}
