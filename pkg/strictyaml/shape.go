package strictyaml

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kind is the sort of value that a shape takes. Its text is JSON Schema's name for it.
type Kind string

// The kinds. An Object has Fields or, if any key is allowed, an Elem.
const (
	Any     Kind = ""
	Text    Kind = "string"
	Integer Kind = "integer"
	Number  Kind = "number"
	Boolean Kind = "boolean"
	List    Kind = "array"
	Object  Kind = "object"
)

// Shape describes the values that a key may have.
type Shape struct {
	Kind   Kind
	Fields map[string]*Shape
	Elem   *Shape
	// Min and Max bound an Integer.
	Min, Max int64
	// Check refuses a Text.
	Check func(string) error
	// Or is another spelling, taken when the YAML is of its kind. Convert turns what it read into the usual one.
	Or      *Shape
	Convert func(any) (any, error)
	// Open passes over keys that are not among Fields.
	Open bool
	// Ignored keys are accepted with any value, and left out of the result.
	Ignored bool
	// KeepEmpty tells the empty text from a key that is not set.
	KeepEmpty   bool
	Description string
}

// Shaper is a type that describes itself.
type Shaper interface{ Shape() *Shape }

// ShapeOf derives a shape from the JSON form of a type. A field's `doc` tag describes it.
func ShapeOf[T any]() *Shape { return shapeOf(reflect.TypeFor[T]()) }

// Ignored is the type of a key that is accepted and has no effect.
type Ignored struct{}

// Shape implements Shaper.
func (Ignored) Shape() *Shape { return &Shape{Ignored: true} }

func shapeOf(t reflect.Type) *Shape {
	switch example := reflect.New(t).Interface().(type) {
	case Shaper:
		return example.Shape()
	case *metav1.Duration:
		return &Shape{Kind: Text, Check: checkDuration}
	case json.Unmarshaler:
		return &Shape{}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		shape := shapeOf(t.Elem())
		shape.KeepEmpty = t.Elem().Kind() == reflect.String
		return shape
	case kind == reflect.String:
		return &Shape{Kind: Text}
	case kind == reflect.Bool:
		return &Shape{Kind: Boolean}
	case kind >= reflect.Int && kind <= reflect.Int64:
		return &Shape{Kind: Integer, Min: math.MinInt64 >> (64 - t.Bits()), Max: math.MaxInt64 >> (64 - t.Bits())}
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		return &Shape{Kind: Integer, Max: math.MaxInt64 >> max(63-t.Bits(), 0)}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return &Shape{Kind: Number}
	case kind == reflect.Slice:
		return &Shape{Kind: List, Elem: shapeOf(t.Elem())}
	case kind == reflect.Map:
		return &Shape{Kind: Object, Elem: shapeOf(t.Elem())}
	case kind == reflect.Struct:
		return StructShape(t)
	}
	return &Shape{}
}

// StructShape is the shape of a struct's fields, for a Shaper to build on.
func StructShape(t reflect.Type) *Shape {
	shape := &Shape{Kind: Object, Fields: map[string]*Shape{}}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" && (len(field.Index) == 1 || isInlined(t, field.Index)) {
			shape.Fields[name] = shapeOf(field.Type)
			shape.Fields[name].Description = field.Tag.Get("doc")
		}
	}
	return shape
}

// isInlined reports whether JSON puts a promoted field among those of the outer struct.
func isInlined(t reflect.Type, index []int) bool {
	name, _, _ := strings.Cut(t.Field(index[0]).Tag.Get("json"), ",")
	return name == ""
}

func checkDuration(text string) error {
	if _, err := time.ParseDuration(text); err != nil {
		return fmt.Errorf("%.40q is not a duration: write it as 30s, 5m or 24h", text)
	}
	return nil
}

// Schema is a JSON Schema.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []Kind             `json:"type,omitempty"`
	Const       string             `json:"const,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	// Additional is a *Schema, or false.
	Additional any       `json:"additionalProperties,omitempty"`
	Items      *Schema   `json:"items,omitempty"`
	AnyOf      []*Schema `json:"anyOf,omitempty"`
	AllOf      []*Schema `json:"allOf,omitempty"`
	If         *Schema   `json:"if,omitempty"`
	Then       *Schema   `json:"then,omitempty"`
}

// Schema describes the shape to editors, with each key in its usual letter case.
func (s *Shape) Schema() *Schema {
	schema := &Schema{}
	switch {
	case s.Kind == Text:
		schema.Type = []Kind{Text, Number, Boolean, "null"}
	case s.Kind != Any:
		schema.Type = []Kind{s.Kind, "null"}
	}
	switch {
	case s.Fields != nil:
		schema.Properties, schema.Additional = map[string]*Schema{}, false
		for name, field := range s.Fields {
			schema.Properties[name] = field.Schema()
		}
	case s.Kind == Object:
		schema.Additional = s.Elem.Schema()
	case s.Kind == List:
		schema.Items = s.Elem.Schema()
	}
	if s.Or != nil {
		schema = &Schema{AnyOf: []*Schema{schema, s.Or.Schema()}}
	}
	schema.Description = s.Description
	return schema
}
