package strictyaml

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Document is one document of a source.
type Document struct {
	file *file
	root *yaml.Node
	// lines holds the line of each key that was read.
	lines map[string]int
	// Lenient passes over unknown keys.
	Lenient  bool
	problems Problems
}

// Header returns the text of a key at the top, such as kind.
func (d *Document) Header(key string) string {
	for i := 0; d.root.Kind == yaml.MappingNode && i < len(d.root.Content); i += 2 {
		if strings.EqualFold(d.root.Content[i].Value, key) {
			d.lines[key] = d.root.Content[i].Line
			return d.root.Content[i+1].Value
		}
	}
	return ""
}

// Wrote reports whether the document that was read has a key, even with no value.
func (d *Document) Wrote(key string) bool { return d.lines[key] > 0 }

// Locate gives problems the file and line of their keys, or of the nearest key above.
func (d *Document) Locate(problems ...Problem) Problems {
	located := make(Problems, len(problems))
	for i, p := range problems {
		key := p.Key
		for key != "" && d.lines[key] == 0 {
			key = key[:max(strings.LastIndexAny(key, ".["), 0)]
		}
		located[i] = d.file.problem(cmp.Or(d.lines[key], d.root.Line), p.Key, p.Message)
	}
	return located
}

// Read returns the document's values as maps, slices and scalars, with keys spelt as the shape spells
// them. Keys that are null, empty or mistaken are left out.
func (d *Document) Read(shape *Shape) (any, Problems) {
	d.problems = nil
	value := d.read(d.root, shape, "", 0)
	return value, d.problems
}

// Decode reads the document into a value of the type that the shape describes.
func (d *Document) Decode(shape *Shape, into any) Problems {
	value, problems := d.Read(shape)
	if err := Convert(value, into); err != nil {
		return append(problems, d.Locate(Problemf("", "%v", err))...)
	}
	return problems
}

func (d *Document) refuse(node *yaml.Node, path, format string, args ...any) {
	d.problems = append(d.problems, d.file.problem(node.Line, path, fmt.Sprintf(format, args...)))
}

// enter follows an alias and charges the node to the file's limits. It is nil once they are passed.
func (d *Document) enter(node *yaml.Node, path string, depth int) *yaml.Node {
	f, at := d.file, node
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	f.values, f.size = f.values+1, f.size+len(node.Value)
	switch {
	case f.overLimit:
	case depth > maxDepth:
		d.refuse(at, path, "%s", tooDeep())
	case f.values > MaxItems || f.size > MaxSize:
		d.refuse(at, path, "with its aliases expanded the file passes the limit of %d keys and values or %d MiB: repeat less", MaxItems, MaxSize>>20)
	default:
		return node
	}
	f.overLimit = true
	return nil
}

func (d *Document) read(node *yaml.Node, shape *Shape, path string, depth int) any {
	if node = d.enter(node, path, depth); node == nil || shape.Ignored {
		return nil
	}
	if node.Kind == yaml.ScalarNode && (!strings.HasPrefix(node.ShortTag(), "!!") || node.Anchor != "" && node.Value == "" && isNull(node)) {
		d.refuse(node, path, "a value that starts with ! or & must be quoted")
		return nil
	}
	switch {
	case isNull(node):
		return nil
	case shape.Or != nil && shape.Or.takes(node):
		value := d.read(node, shape.Or, path, depth)
		if value == nil {
			return nil
		}
		value, err := shape.Convert(value)
		if err != nil {
			d.refuse(node, path, "%v", err)
			return nil
		}
		return value
	case !shape.takes(node):
		d.refuseKind(node, shape, path)
		return nil
	case node.Kind == yaml.MappingNode:
		return d.readMapping(node, shape, path, depth)
	case node.Kind == yaml.SequenceNode:
		return d.readSequence(node, shape, path, depth)
	}
	value, err := readScalar(node, shape)
	if err != nil {
		d.refuse(node, path, "%v", err)
		return nil
	}
	return value
}

func (s *Shape) takes(node *yaml.Node) bool {
	return s.Kind == Any || (s.Kind == Object) == (node.Kind == yaml.MappingNode) && (s.Kind == List) == (node.Kind == yaml.SequenceNode)
}

func (d *Document) refuseKind(node *yaml.Node, shape *Shape, path string) {
	switch mend := d.file.quotingMend(node.Line); {
	case shape.Kind == List:
		d.refuse(node, path, "a list belongs here: write [a, b], or start each item's line with a dash and a space")
	case shape.Kind == Object:
		d.refuse(node, path, "keys belong here: write `key: value` lines, with a space after the colon and no dash")
	case mend != "":
		d.refuse(node, path, "%s", mend)
	default:
		d.refuse(node, path, "a single value belongs here: if it holds brackets, braces or a colon, put it in quotes")
	}
}

// readSequence keeps a place for each item, so that indexes are those of the file.
func (d *Document) readSequence(node *yaml.Node, shape *Shape, path string, depth int) any {
	items := make([]any, 0, len(node.Content))
	for i, item := range node.Content {
		if d.file.overLimit {
			return nil
		}
		if shape.Kind == Any {
			items = append(items, d.read(item, shape, path, depth+1))
			continue
		}
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		d.lines[itemPath] = item.Line
		if isNull(item) {
			d.refuse(item, itemPath, "this item is empty: fill it in or remove it")
		}
		items = append(items, d.read(item, shape.Elem, itemPath, depth+1))
	}
	return items
}

func (d *Document) readMapping(node *yaml.Node, shape *Shape, path string, depth int) any {
	object, seen := map[string]any{}, map[string]int{}
	d.addPairs(object, seen, node, shape, path, depth)
	return object
}

// addPairs reads a mapping's own pairs and then those that it merges with <<. Keys in seen are taken.
func (d *Document) addPairs(object map[string]any, seen map[string]int, node *yaml.Node, shape *Shape, path string, depth int) {
	var merged []*yaml.Node
	own := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := d.enter(pair[0], path, depth)
		if key == nil {
			return
		}
		if key.ShortTag() == "!!merge" {
			if pair[1].Kind == yaml.SequenceNode {
				merged = append(merged, pair[1].Content...)
			} else {
				merged = append(merged, pair[1])
			}
			continue
		}
		name, field, fieldPath := d.field(key, shape, path)
		if _, isSet := object[name]; own[name] && !isSet {
			delete(seen, name) // sealos gen prints every key, and people add theirs below an empty one
		} else if field != nil && own[name] {
			d.refuse(key, fieldPath, "this key is also on line %d: keep one of them", d.file.problem(seen[name], "", "").Line)
		}
		if field == nil || seen[name] > 0 {
			continue
		}
		own[name], seen[name] = true, key.Line
		if shape.Kind != Any {
			d.lines[fieldPath] = key.Line
		}
		value := d.read(pair[1], field, fieldPath, depth+1)
		if value == nil && shape.Fields == nil && field.Kind == Text {
			value = ""
		}
		if shape.Fields == nil || !isUnset(value, field) {
			object[name] = value
		}
	}
	for _, other := range merged {
		if other = d.enter(other, path, depth+1); other != nil && other.Kind == yaml.MappingNode {
			d.addPairs(object, seen, other, shape, path, depth+1)
		} else if other != nil {
			d.refuse(other, path, "<< merges keys: give it an alias of a mapping")
		}
	}
}

// field finds the shape of a key. It is nil for a key that is not known.
func (d *Document) field(key *yaml.Node, shape *Shape, path string) (name string, field *Shape, fieldPath string) {
	below := func(name string) string { return strings.TrimPrefix(fmt.Sprintf("%s.%.80s", path, name), ".") }
	switch {
	case key.Kind != yaml.ScalarNode:
		d.refuse(key, path, "a key must be a plain word: put brackets and braces in quotes")
		return "", nil, ""
	case shape.Kind == Any:
		return key.Value, shape, path
	case shape.Fields == nil:
		return key.Value, shape.Elem, below(key.Value)
	}
	for name, field := range shape.Fields {
		if strings.EqualFold(name, key.Value) {
			return name, field, below(name)
		}
	}
	if !d.Lenient && !shape.Open && len(d.problems) < 1000 {
		known := slices.DeleteFunc(slices.Sorted(maps.Keys(shape.Fields)), func(name string) bool { return shape.Fields[name].Ignored })
		word, _, _ := strings.Cut(key.Value, ":") // what follows a colon is a value, and may be secret
		d.refuse(key, below(word), "no such key, %s", Suggest(word, known))
	}
	return "", nil, ""
}

func isUnset(value any, shape *Shape) bool {
	object, isObject := value.(map[string]any)
	return value == nil || value == "" && !shape.KeepEmpty || isObject && len(object) == 0
}

func readScalar(node *yaml.Node, shape *Shape) (any, error) {
	text := node.Value
	switch {
	case shape.Kind == Any:
		return untypedScalar(node), nil
	case shape.Kind == Text && shape.Check != nil && text != "":
		return text, shape.Check(text)
	case shape.Kind == Text:
		return text, nil
	case shape.Kind == Boolean:
		if truth, ok := parseBoolean(text); ok {
			return truth, nil
		}
		return nil, fmt.Errorf("%.40q is neither true nor false", text)
	case shape.Kind == Number:
		var number float64
		if json.Unmarshal([]byte(text), &number) != nil {
			return nil, fmt.Errorf("%.40q is not a number: write it as 0.5 is written", text)
		}
		return number, nil
	}
	whole, err := strconv.ParseInt(text, 10, 64)
	if err != nil || whole < shape.Min || whole > shape.Max {
		return nil, fmt.Errorf("%.40q is not a whole number from %d to %d", text, shape.Min, shape.Max)
	}
	return whole, nil
}

// parseBoolean knows the words of YAML 1.1, which Kubernetes and Helm read.
func parseBoolean(text string) (truth, ok bool) {
	text = strings.ToLower(text)
	truth = slices.Contains([]string{"true", "yes", "on"}, text)
	return truth, truth || slices.Contains([]string{"false", "no", "off"}, text)
}

func untypedScalar(node *yaml.Node) any {
	if truth, ok := parseBoolean(node.Value); ok && node.Style == 0 {
		return truth
	}
	var number any
	if tag := node.ShortTag(); tag != "!!int" && tag != "!!float" || node.Decode(&number) != nil {
		return node.Value
	}
	if fmt.Sprint(number) != node.Value {
		return spelledNumber(node.Value)
	}
	return number
}

// spelledNumber is a number such as 012345 or 1.20, which prints as it was typed.
type spelledNumber string

func (n spelledNumber) MarshalJSON() ([]byte, error) {
	var number any
	if err := yaml.Unmarshal([]byte(n), &number); err != nil {
		return nil, err
	}
	return json.Marshal(number)
}
