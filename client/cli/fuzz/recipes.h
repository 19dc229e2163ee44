// How to draw a call of each op. A recipe need only be legal most of the time.
#pragma once

#include <string_view>
#include <vector>

#include "client/cli/fuzz/draft.h"

namespace opserve::fuzz {

using Recipe = void (*)(Draft&);

struct RecipeEntry {
  std::string_view ops;  // With spaces between them.
  Recipe recipe;
};

std::vector<RecipeEntry> ArithmeticRecipes();
std::vector<RecipeEntry> ShapeRecipes();
std::vector<RecipeEntry> WindowRecipes();

// Null for an op that is not listed, such as a plugin's.
Recipe FindRecipe(std::string_view op);

// Guesses from what the op says about its inputs and attributes.
void GuessCall(Draft& d);

// Call::magnitude for a sum of `terms` values of the default range, or of products of two.
double SumMagnitude(int64_t terms);
double ProductMagnitude(int64_t terms);

}  // namespace opserve::fuzz
