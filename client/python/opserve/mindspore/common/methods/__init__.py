"""Each public function of the files here is a method of Tensor."""
