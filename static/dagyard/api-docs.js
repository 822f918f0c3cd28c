const domNode = document.getElementById("api");
SwaggerUIBundle({ domNode, url: domNode.dataset.schema, deepLinking: true, validatorUrl: null, defaultModelsExpandDepth: 0 });
