const js = require('@eslint/js');

module.exports = [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's globals.
      'no-undef': 'off',
      eqeqeq: 'error',
      'no-shadow': 'error',
      'prefer-const': 'error',
      // Text from a trace must never be parsed as markup or code.
      'no-eval': 'error',
      'no-new-func': 'error',
      'no-restricted-properties': ['error', { property: 'innerHTML' }, { property: 'outerHTML' }, { property: 'insertAdjacentHTML' }],
    },
  },
];
