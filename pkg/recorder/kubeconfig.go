package recorder

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// kubeconfig names the fields that the recorder reads or sets. Each Rest keeps the others for the copy.
type kubeconfig struct {
	Current  string               `yaml:"current-context"`
	Contexts []entry              `yaml:"contexts"`
	Clusters []entry              `yaml:"clusters"`
	Users    []entry              `yaml:"users"`
	Rest     map[string]yaml.Node `yaml:",inline"`
}

type entry struct {
	Name    string   `yaml:"name"`
	Context *pairing `yaml:"context,omitempty"`
	Cluster *cluster `yaml:"cluster,omitempty"`
	User    *user    `yaml:"user,omitempty"`
}

type pairing struct {
	Cluster string               `yaml:"cluster"`
	User    string               `yaml:"user"`
	Rest    map[string]yaml.Node `yaml:",inline"`
}

type cluster struct {
	Server     string               `yaml:"server"`
	ServerName string               `yaml:"tls-server-name,omitempty"`
	ProxyURL   string               `yaml:"proxy-url,omitempty"`
	CAFile     string               `yaml:"certificate-authority,omitempty"`
	CAData     string               `yaml:"certificate-authority-data,omitempty"`
	Rest       map[string]yaml.Node `yaml:",inline"`
}

type user struct {
	CertFile string               `yaml:"client-certificate,omitempty"`
	CertData string               `yaml:"client-certificate-data,omitempty"`
	KeyFile  string               `yaml:"client-key,omitempty"`
	KeyData  string               `yaml:"client-key-data,omitempty"`
	Rest     map[string]yaml.Node `yaml:",inline"`
}

// access is a kubeconfig with its current context made ready for use.
type access struct {
	file     kubeconfig
	cluster  *cluster
	server   *url.URL
	roots    *x509.CertPool
	identity tls.Certificate
}

func named(entries []entry, name string) entry {
	for _, e := range entries {
		if e.Name == name {
			return e
		}
	}
	return entry{}
}

func readAccess(path string) (*access, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	a := &access{roots: x509.NewCertPool()}
	if err := yaml.Unmarshal(text, &a.file); err != nil {
		return nil, err
	}
	current := named(a.file.Contexts, a.file.Current).Context
	if current == nil {
		return nil, errors.New("it has no current context")
	}
	a.cluster = named(a.file.Clusters, current.Cluster).Cluster
	admin := named(a.file.Users, current.User).User
	if a.cluster == nil || admin == nil {
		return nil, errors.New("its current context lacks a cluster or a user")
	}
	if a.server, err = url.Parse(a.cluster.Server); err != nil || a.server.Scheme != "https" {
		return nil, fmt.Errorf("its server %q is not an https address", a.cluster.Server)
	}
	ca, caErr := readPEM(path, a.cluster.CAData, &a.cluster.CAFile)
	cert, certErr := readPEM(path, admin.CertData, &admin.CertFile)
	key, keyErr := readPEM(path, admin.KeyData, &admin.KeyFile)
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return nil, err
	}
	if !a.roots.AppendCertsFromPEM(ca) {
		return nil, errors.New("its cluster has no certificate authority")
	}
	if a.identity, err = tls.X509KeyPair(cert, key); err != nil {
		return nil, fmt.Errorf("its user needs a client certificate: %w", err)
	}
	return a, nil
}

// readPEM returns inline data or a file's content. It makes the file's name absolute, because the
// copy lies in another folder.
func readPEM(kubeconfigPath, data string, file *string) (pem []byte, err error) {
	if *file == "" {
		return base64.StdEncoding.DecodeString(data)
	}
	if !filepath.IsAbs(*file) {
		if *file, err = filepath.Abs(filepath.Join(filepath.Dir(kubeconfigPath), *file)); err != nil {
			return nil, err
		}
	}
	return os.ReadFile(*file)
}

func (a *access) writeCopy(path, proxyURL string) error {
	a.cluster.ProxyURL = proxyURL
	text, err := yaml.Marshal(a.file)
	if err != nil {
		return err
	}
	_ = os.Remove(path) // WriteFile would keep the mode of one that was left.
	return os.WriteFile(path, text, 0o600)
}
