package recorder

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// writeTimeout is above the API server's own limit for a request.
const writeTimeout = 70 * time.Second

// Recorder is a running proxy. Commands go through it by using its Kubeconfig.
type Recorder struct {
	kubeconfig string
	upstream   *url.URL
	adminCert  []byte
	// Only a client that has proved to hold the administrator's key is forwarded as the administrator.
	asAdmin, asNobody *http.Transport
	tunnels           *tunnels
	server            *http.Server
	journal           *os.File
	// writing is held shared by each write under way, so that Close loses no record.
	writing sync.RWMutex
}

// Start records into dir, adding to what is there. The arguments are paths: the administrator's
// kubeconfig, and the API server's own certificate and key, with which the proxy answers for it.
func Start(kubeconfig, servingCert, servingKey, dir string) (*Recorder, error) {
	admin, err := readAccess(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig %s: %w", kubeconfig, err)
	}
	serving, err := tls.LoadX509KeyPair(servingCert, servingKey)
	if err != nil {
		return nil, fmt.Errorf("the API server's certificate: %w", err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	r := &Recorder{
		kubeconfig: filepath.Join(dir, "kubeconfig"),
		upstream:   admin.server,
		adminCert:  admin.identity.Certificate[0],
		asAdmin:    admin.transport(admin.identity),
		asNobody:   admin.transport(),
	}
	if r.journal, err = openJournal(dir); err != nil {
		return nil, err
	}
	if r.tunnels, err = listenForTunnels(admin.server); err != nil {
		return nil, errors.Join(err, r.journal.Close())
	}
	r.server = &http.Server{Handler: http.HandlerFunc(r.forward), ReadHeaderTimeout: time.Minute, ErrorLog: quiet()}
	secured := tls.NewListener(r.tunnels, &tls.Config{Certificates: []tls.Certificate{serving}, ClientAuth: tls.RequestClientCert})
	go func() { _ = r.server.Serve(secured) }()
	if err := admin.writeCopy(r.kubeconfig, "http://"+r.tunnels.Addr().String()); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// quiet keeps a client's hang-ups out of the output of the command that is being recorded.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

// transport speaks HTTP/1.1, the only version that can carry the upgrades of exec and port-forward.
func (a *access) transport(identity ...tls.Certificate) *http.Transport {
	return &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: a.roots, ServerName: a.cluster.ServerName, Certificates: identity},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
	}
}

// Kubeconfig is the path to give commands as KUBECONFIG.
func (r *Recorder) Kubeconfig() string { return r.kubeconfig }

// Close stops the proxy, waits for the writes under way, and deletes the copy of the kubeconfig.
func (r *Recorder) Close() error {
	_ = r.tunnels.Close()
	_ = r.server.Close()
	r.writing.Lock()
	defer r.writing.Unlock()
	r.asAdmin.CloseIdleConnections()
	r.asNobody.CloseIdleConnections()
	return errors.Join(r.journal.Close(), os.RemoveAll(r.kubeconfig))
}

func (r *Recorder) forward(w http.ResponseWriter, request *http.Request) {
	proxy := httputil.ReverseProxy{
		Rewrite:   func(p *httputil.ProxyRequest) { p.SetURL(r.upstream) },
		Transport: r.asNobody,
		ErrorLog:  quiet(),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "slipway's recorder: "+err.Error(), http.StatusBadGateway)
		},
	}
	if shown := request.TLS.PeerCertificates; len(shown) > 0 && bytes.Equal(shown[0].Raw, r.adminCert) {
		proxy.Transport = r.asAdmin
	}
	if record, writes := intent(request); writes {
		r.writing.RLock()
		defer r.writing.RUnlock()
		// The write may succeed even if the client stops waiting for it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), writeTimeout)
		defer cancel()
		request = request.WithContext(ctx)
		if record.Name == "" {
			request.Header.Set("Accept", "application/json")
			request.Header.Del("Accept-Encoding")
		}
		proxy.ModifyResponse = func(response *http.Response) error { return r.note(record, response) }
	}
	proxy.ServeHTTP(w, request)
}

// note records a write before its client learns of it, and fails the request if it cannot.
func (r *Recorder) note(intended Record, response *http.Response) error {
	if response.StatusCode/100 != 2 {
		return nil
	}
	records, err := outcome(intended, response)
	for _, record := range records {
		err = errors.Join(err, json.NewEncoder(r.journal).Encode(record))
	}
	return err
}
