package names

// CopyOf starts the note of a committed record that holds a copy of another key's result. The rest of the note is
// that other key.
const CopyOf = "the result of the key "
