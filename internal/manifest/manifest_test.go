package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASyntaxErrorNamesItsCause(t *testing.T) {
	_, err := Read([]byte("kind: ScaledObject\nspec:\n\ttriggers: []\n"))
	assert.ErrorContains(t, err, "line 3 is indented with a tab")
}

func TestAMisspeltKindIsAnError(t *testing.T) {
	_, err := Read([]byte("kind: Service\n---\napiVersion: keda.sh/v1alpha1\nkind: Scaledobject\n"))
	assert.EqualError(t, err, `line 3: KEDA has no kind "Scaledobject"; did you mean "ScaledObject"?`)
}

func TestJSONMayUseAllItsEscapes(t *testing.T) {
	objects, err := Read([]byte(`{"kind": "ScaledJob", "metadata": {"name": "a\/b \\/ \"\ud83d\uDC68\u00e9"}}`))
	if assert.NoError(t, err) {
		assert.Equal(t, "a/b \\/ \"\U0001F468é", objects[0].Metadata.Name)
	}
}
