package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// A llamaConfig is the config.json that transformers reads.
type llamaConfig struct {
	Architectures []string  `json:"architectures"`
	ModelType     string    `json:"model_type"`
	Vocab         int       `json:"vocab_size"`
	Layers        int       `json:"num_hidden_layers"`
	Heads         int       `json:"num_attention_heads"`
	KeyHeads      int       `json:"num_key_value_heads"`
	HeadDim       int       `json:"head_dim"`
	Width         int       `json:"hidden_size"`
	Hidden        int       `json:"intermediate_size"`
	SeqLen        int       `json:"max_position_embeddings"`
	Activation    string    `json:"hidden_act"`
	NormEpsilon   float64   `json:"rms_norm_eps"`
	Tied          bool      `json:"tie_word_embeddings"`
	Rotation      rotation  `json:"rope_parameters"`
	OldRotation   *rotation `json:"rope_scaling,omitempty"` // the same, for transformers 4
	// These are written as null, or transformers would treat tokens 1 and 2 as special.
	Begin json.RawMessage `json:"bos_token_id"`
	End   json.RawMessage `json:"eos_token_id"`
}

type rotation struct {
	Type   string  `json:"rope_type"`
	Base   float64 `json:"rope_theta"`
	Factor float64 `json:"factor,omitempty"`
}

// noRotation stands for -rope=false. A Llama cannot turn RoPE off, so this makes its
// angles too small to change any float32.
var noRotation = rotation{"linear", 10000, 1e30}

func newLlamaConfig(a architecture, vocab int) llamaConfig {
	c := llamaConfig{
		Architectures: []string{"LlamaForCausalLM"}, ModelType: "llama",
		Vocab: vocab, Layers: a.layers, Heads: a.heads, KeyHeads: a.keyHeads, HeadDim: a.headDim,
		Width: a.heads * a.headDim, Hidden: a.hidden, SeqLen: a.seqLen,
		Activation: "silu", NormEpsilon: normEpsilon, Rotation: rotation{Type: "default", Base: 10000},
	}
	if !a.rope {
		c.Rotation, c.OldRotation = noRotation, &noRotation
	}
	return c
}

// A tokenizer is a tokenizer.json in which each character is a token.
type tokenizer struct {
	Version      string          `json:"version"`
	AddedTokens  json.RawMessage `json:"added_tokens"`
	Normalizer   json.RawMessage `json:"normalizer"`
	PreTokenizer json.RawMessage `json:"pre_tokenizer"`
	Decoder      json.RawMessage `json:"decoder"`
	Model        wordModel       `json:"model"`
}

type wordModel struct {
	Type    string         `json:"type"`
	Unknown string         `json:"unk_token"`
	Tokens  map[string]int `json:"vocab"`
}

const tokenizerConfig = `{
	"tokenizer_class": "PreTrainedTokenizerFast",
	"model_input_names": ["input_ids", "attention_mask"],
	"clean_up_tokenization_spaces": false
}`

func newTokenizer(v vocabulary) tokenizer {
	words := wordModel{"WordLevel", string(unknown), map[string]int{}}
	for i, r := range v {
		words.Tokens[string(r)] = i
	}
	return tokenizer{
		Version:     "1.0",
		AddedTokens: []byte(`[]`),
		Normalizer: []byte(`{"type": "Sequence", "normalizers": [
			{"type": "NFC"}, {"type": "Replace", "pattern": {"Regex": "\r\n?"}, "content": "\n"}]}`),
		PreTokenizer: []byte(`{"type": "Split", "pattern": {"Regex": "[\\s\\S]"}, "behavior": "Isolated", "invert": false}`),
		Decoder:      []byte(`{"type": "Fuse"}`),
		Model:        words,
	}
}

// compareConfigs names the first key that the file lacks, or else the first that differs.
func compareConfigs(path string, got, want llamaConfig) error {
	byKey := func(c llamaConfig) (values map[string]json.RawMessage) {
		text, _ := json.Marshal(c) // cannot fail, since c was decoded from JSON
		_ = json.Unmarshal(text, &values)
		return values
	}
	inFile, err := readJSON[map[string]*json.RawMessage](path)
	if err != nil {
		return err
	}
	gotValues, wantValues := byKey(got), byKey(want)
	for _, key := range slices.Sorted(maps.Keys(wantValues)) {
		if value := string(wantValues[key]); inFile[key] == nil && value != "null" && value != "false" {
			return fmt.Errorf("%s has no %s", path, key)
		} else if err == nil && string(gotValues[key]) != value {
			err = fmt.Errorf("in %s, %s is %.100s, must be %s", path, key, gotValues[key], value)
		}
	}
	if err == nil && got.OldRotation != nil && want.OldRotation == nil {
		err = fmt.Errorf("%s has a rope_scaling", path)
	}
	return err
}

// readDescription reads what newLlamaConfig and newTokenizer wrote, also after
// transformers has saved it again. It refuses other Llamas, which this program
// would compute wrongly.
func readDescription(configPath, tokenizerPath string) (a architecture, v vocabulary, err error) {
	c, err := readJSON[llamaConfig](configPath)
	if err != nil {
		return a, nil, err
	}
	a = architecture{c.Layers, c.Heads, c.KeyHeads, c.HeadDim, c.Hidden, c.SeqLen, c.Rotation != noRotation}
	want := newLlamaConfig(a, c.Vocab)
	if c.OldRotation == nil {
		want.OldRotation = nil
	}
	if err := compareConfigs(configPath, c, want); err != nil {
		return a, nil, fmt.Errorf("-load takes only models that this program saved, and %w", err)
	}
	if c.Vocab < 1 || c.Vocab > maxVocab {
		return a, nil, fmt.Errorf("%s: vocab_size is %d, must be from 1 to %d", configPath, c.Vocab, maxVocab)
	}
	if err := a.check(c.Vocab, 1); err != nil {
		return a, nil, fmt.Errorf("%s: %w", configPath, err)
	}

	t, err := readJSON[tokenizer](tokenizerPath)
	if err != nil {
		return a, nil, err
	}
	if len(t.Model.Tokens) != c.Vocab {
		return a, nil, fmt.Errorf("%s has %d tokens, must have the model's %d", tokenizerPath, len(t.Model.Tokens), c.Vocab)
	}
	v = make(vocabulary, c.Vocab)
	for word, i := range t.Model.Tokens {
		chars := []rune(word)
		if len(chars) != 1 || i < 0 || i >= len(v) || v[i] != 0 {
			return a, nil, fmt.Errorf("%s gives %q the number %d, must give each character its own number below %d", tokenizerPath, word, i, len(v))
		}
		v[i] = chars[0]
	}
	return a, v, nil
}
