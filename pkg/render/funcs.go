package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/netip"
	"strings"
	"text/template"

	"github.com/BurntSushi/toml"
	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"
)

// Funcs returns the functions of sealos's templates: Sprig's, the converters and
// the address helpers. Here env and expandenv read the process's environment.
func Funcs() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	maps.Copy(funcs, template.FuncMap{
		"toYaml": func(v any) (string, error) {
			text, err := yaml.Marshal(v)
			return strings.TrimSuffix(string(text), "\n"), err
		},
		"toJson":        funcs["mustToJson"],
		"toToml":        func(v any) (string, error) { text, err := toml.Marshal(v); return string(text), err },
		"fromYaml":      decoder[map[string]any](unmarshalYAML),
		"fromYamlArray": decoder[[]any](unmarshalYAML),
		"fromJson":      decoder[map[string]any](json.Unmarshal),
		"fromJsonArray": decoder[[]any](json.Unmarshal),
		"ipNet":         ipNet,
		"ipAt":          ipAt,
	})
	limitGrowth(funcs)
	return funcs
}

func unmarshalYAML(text []byte, into any) error { return yaml.Unmarshal(text, into) }

func decoder[T any](unmarshal func([]byte, any) error) func(string) (T, error) {
	return func(text string) (value T, err error) {
		if text != "" {
			err = unmarshal([]byte(text), &value)
		}
		return value, err
	}
}

func ipNet(cidr string) (string, error) {
	prefix, err := netip.ParsePrefix(cidr)
	return prefix.Masked().String(), err
}

// ipAt returns the nth address of a network, where its own address is the 0th.
func ipAt(cidr string, n int) (string, error) {
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil {
		return "", err
	}
	offset := big.NewInt(int64(n))
	if n < 0 || offset.BitLen() > prefix.Addr().BitLen()-prefix.Bits() {
		return "", fmt.Errorf("%s has no address number %d", cidr, n)
	}
	first := prefix.Masked().Addr().AsSlice()
	addr, _ := netip.AddrFromSlice(offset.Add(offset, new(big.Int).SetBytes(first)).FillBytes(first))
	return addr.String(), nil
}
