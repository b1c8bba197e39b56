// Package pki makes a cluster's certificate authorities, and the few leaves that kubeadm does not.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const (
	// Year is the life of a leaf, as in kubeadm.
	Year = 365 * 24 * time.Hour
	// Century is the life of an authority.
	Century = 100 * Year
	// backdating lets a host whose clock is behind accept a new certificate.
	backdating = time.Hour
)

// Pair is a certificate, or a public key, with its private key, both as PEM.
type Pair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Authorities is what all masters of a cluster share.
type Authorities struct {
	Cluster        Pair `json:"cluster"`
	FrontProxy     Pair `json:"frontProxy"`
	Etcd           Pair `json:"etcd"`
	ServiceAccount Pair `json:"serviceAccount"`
}

// Files maps each name under kubeadm's certificate folder to its content.
func (a *Authorities) Files() map[string]*string {
	return map[string]*string{
		"ca.crt": &a.Cluster.Cert, "ca.key": &a.Cluster.Key,
		"front-proxy-ca.crt": &a.FrontProxy.Cert, "front-proxy-ca.key": &a.FrontProxy.Key,
		"etcd/ca.crt": &a.Etcd.Cert, "etcd/ca.key": &a.Etcd.Key,
		"sa.pub": &a.ServiceAccount.Cert, "sa.key": &a.ServiceAccount.Key,
	}
}

// NewAuthorities makes the authorities of a new cluster.
func NewAuthorities() (Authorities, error) {
	cluster, err1 := NewAuthority("kubernetes")
	frontProxy, err2 := NewAuthority("front-proxy-ca")
	etcd, err3 := NewAuthority("etcd-ca")
	serviceAccount, err4 := newSigningKey()
	return Authorities{cluster, frontProxy, etcd, serviceAccount}, errors.Join(err1, err2, err3, err4)
}

// NewAuthority makes a self-signed authority.
func NewAuthority(name string) (Pair, error) {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, Century, nil)
}

// newSigningKey is RSA, because some outside verifiers of service account tokens take nothing else.
func newSigningKey() (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Pair{}, err
	}
	public, err1 := x509.MarshalPKIXPublicKey(key.Public())
	private, err2 := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{encode("PUBLIC KEY", public), string(private)}, errors.Join(err1, err2)
}

// IssueClient makes a client certificate for a user in a group.
func (p Pair) IssueClient(user, group string, life time.Duration) (Pair, error) {
	return p.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: []string{group}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, life)
}

// IssueServer makes a serving certificate for a name and for loopback.
func (p Pair) IssueServer(name string, life time.Duration) (Pair, error) {
	leaf := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		DNSNames:    []string{name, "localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	return p.issue(leaf, life)
}

func (p Pair) issue(leaf *x509.Certificate, life time.Duration) (Pair, error) {
	authority, err := p.TLS()
	if err != nil {
		return Pair{}, fmt.Errorf("reading the certificate authority: %w", err)
	}
	leaf.KeyUsage = x509.KeyUsageDigitalSignature
	return sign(leaf, life, &authority)
}

// TLS parses the pair.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair([]byte(p.Cert), []byte(p.Key)) }

// sign gives cert a new key and signs it: with that key itself if there is no authority.
func sign(cert *x509.Certificate, life time.Duration, authority *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: cert, PrivateKey: key}
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-backdating), time.Now().Add(life)
	der, err1 := x509.CreateCertificate(rand.Reader, cert, authority.Leaf, key.Public(), authority.PrivateKey)
	private, err2 := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{encode("CERTIFICATE", der), string(private)}, errors.Join(err1, err2)
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
