package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/image"
	"go.podman.io/image/v5/manifest"
	"go.podman.io/image/v5/signature"
	"go.podman.io/image/v5/signature/sigstore"
	istorage "go.podman.io/image/v5/storage"

	bundle "slipway/pkg/bundle/archive"
)

// GenerateKeyPair writes a sigstore key pair, in the format that cosign also uses. It overwrites nothing.
func GenerateKeyPair(privatePath, publicPath string, passphrase []byte) error {
	keys, err := sigstore.GenerateKeyPair(passphrase)
	if err != nil {
		return err
	}
	if err := writeNew(privatePath, keys.PrivateKey, 0o600); err != nil {
		return err
	}
	if err := writeNew(publicPath, keys.PublicKey, 0o644); err != nil {
		return errors.Join(err, os.Remove(privatePath))
	}
	return nil
}

func writeNew(path string, content []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// writeKeyPolicy writes a policy that accepts what PublicKey signed under the name by which it is asked for.
func (s *Store) writeKeyPolicy() (string, error) {
	key, err := os.ReadFile(s.options.PublicKey)
	if err != nil {
		return "", fmt.Errorf("read the public key: %w", err)
	}
	signed, err := signature.NewPRSigstoreSignedKeyData(key, signature.NewPRMMatchRepoDigestOrExact())
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(signature.Policy{Default: signature.PolicyRequirements{signed}, Transports: map[string]signature.PolicyTransportScopes{}})
	if err != nil {
		return "", err
	}
	return s.scratch.write("key-policy.json", text)
}

// trusted resolves ref and, given a public key, checks the signature that was pulled with it,
// or that of the bundle it came in.
func (s *Store) trusted(ctx context.Context, ref, arch string) (found, error) {
	img, err := s.resolve(ctx, ref, arch)
	if err != nil || s.options.PublicKey == "" || bundle.Vouches(ctx, s.store, img.ID(), img.name, s.options.PublicKey) {
		return img, err
	}
	names := []string{img.name}
	if img.name == "" { // an ID is trusted under any name that it has had
		names = img.NamesHistory()
	}
	err = errors.New("it has no signature")
	for _, name := range names {
		if err = s.checkSignature(ctx, img.ID(), name); err == nil {
			return img, nil
		}
	}
	return found{}, fmt.Errorf("%s is not signed by %s: %w (a signature enters the store with `slipway pull --public-key`)", ref, s.options.PublicKey, err)
}

func (s *Store) checkSignature(ctx context.Context, id, name string) error {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return err
	}
	ref, err := istorage.Transport.NewStoreReference(s.store, named, id)
	if err != nil {
		return err
	}
	source, err := ref.NewImageSource(ctx, s.System())
	if err != nil {
		return err
	}
	defer source.Close()
	policy, err := signature.NewPolicyFromFile(s.keyPolicyPath)
	if err != nil {
		return err
	}
	checker, err := signature.NewPolicyContext(policy)
	if err != nil {
		return err
	}
	defer func() { _ = checker.Destroy() }()
	unparsed := image.UnparsedInstance(source, nil)
	if _, err := checker.IsRunningImageAllowed(ctx, unparsed); err != nil {
		return err
	}
	// The signature covers the manifest. That names the configuration, which names the layers.
	raw, mediaType, err := unparsed.Manifest(ctx)
	if err != nil {
		return err
	}
	signed, err := manifest.FromBlob(raw, mediaType)
	if err != nil {
		return err
	}
	if signed.ConfigInfo().Digest.String() != "sha256:"+id {
		return errors.New("its signature is for other content")
	}
	return nil
}
